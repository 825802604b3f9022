"""Behavior that needs a real process: signals, locks, pipes, terminals and an empty environment."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from examples import COIN

MODEL_PATH = Path("model.json")
UPDATE_COMMAND = ["gmm", COIN, "--update", MODEL_PATH, "-q"]
# A test run that is started in the background inherits an ignored SIGINT.
RESTORE_SIGINT_HANDLER = "signal.signal(signal.SIGINT, signal.default_int_handler)"
DEFAULT_POPEN_OPTIONS = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


class ProcessResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


def start_process(*arguments, setup_code="", **popen_options):
    """Start mixfit with `arguments`, after the Python statements in `setup_code`."""
    script = f"import os, resource, signal\n{setup_code}\nfrom mixfit.cli.main import main\nmain()"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.Popen(command, **DEFAULT_POPEN_OPTIONS | popen_options)


def wait_for_process(process):
    stdout, stderr = process.communicate(timeout=120)
    return ProcessResult(exit_code=process.returncode, stdout=stdout, stderr=stderr)


def run_process(*arguments, **options):
    return wait_for_process(start_process(*arguments, **options))


def list_output_files():
    return sorted(path.name for path in Path().iterdir() if path.suffix != ".lock")


@pytest.fixture
def previous_model(run):
    """Save a model of fewer rows at `MODEL_PATH`, and return its bytes."""
    run(*UPDATE_COMMAND, "--last", 900)
    return MODEL_PATH.read_bytes()


def test_update_prints_nothing_in_an_empty_environment(previous_model):
    result = run_process(*UPDATE_COMMAND, "--plot", "fit.png", env={}, stdin=subprocess.DEVNULL)
    assert result == ProcessResult(exit_code=0, stdout="", stderr="")
    assert list_output_files() == ["fit.png", "model.json"]
    assert MODEL_PATH.read_bytes() != previous_model


@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGTERM", "SIGINT"])
@pytest.mark.parametrize("system_call", ["fsync", "replace"])
def test_update_keeps_the_model_when_killed_during_the_write(
    run, previous_model, signal_name, system_call
):
    fault = f"os.{system_call} = lambda *_: signal.raise_signal(signal.{signal_name})"
    result = run_process(*UPDATE_COMMAND, setup_code=f"{RESTORE_SIGINT_HANDLER}\n{fault}")
    assert result.exit_code != 0
    assert "Traceback" not in result.stderr
    assert MODEL_PATH.read_bytes() == previous_model
    run(*UPDATE_COMMAND)
    assert list_output_files() == ["model.json"]


@pytest.mark.parametrize(
    ("options", "max_file_bytes"), [([], 500), (["--history", "fits.jsonl"], 4000)]
)
def test_update_keeps_all_files_when_the_disk_is_full(previous_model, options, max_file_bytes):
    history = "{}\n" * 1300
    Path("fits.jsonl").write_text(history)
    fault = f"resource.setrlimit(resource.RLIMIT_FSIZE, ({max_file_bytes}, {max_file_bytes}))"
    result = run_process(*UPDATE_COMMAND, *options, setup_code=fault)
    assert result.exit_code == 1
    assert result.stderr.startswith("Error: Cannot write")
    assert MODEL_PATH.read_bytes() == previous_model
    assert Path("fits.jsonl").read_text() == history
    assert list_output_files() == ["fits.jsonl", "model.json"]


def test_update_lock_rejects_a_second_run_until_the_first_is_killed(run, previous_model):
    os.mkfifo("fifo.csv")
    first_process = start_process("gmm", "fifo.csv", "--update", MODEL_PATH)
    # Opening the FIFO blocks until the first process has the lock and starts to read.
    with Path("fifo.csv").open("w"):
        result = run_process(*UPDATE_COMMAND)
        first_process.kill()
        wait_for_process(first_process)
    assert result.exit_code == 75
    assert "Another run" in result.stderr
    assert MODEL_PATH.read_bytes() == previous_model
    run(*UPDATE_COMMAND)


@pytest.mark.usefixtures("previous_model")
def test_sample_exits_silently_when_the_pipe_is_closed():
    process = start_process("sample", MODEL_PATH, "-n", 10**9)
    assert process.stdout.readline() == "value\n"
    process.stdout.close()
    assert wait_for_process(process).stderr == ""


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="requires /dev/full")
def test_cli_reports_an_error_when_stdout_is_full():
    with Path("/dev/full").open("w") as full_device:
        result = run_process("kmeans", COIN, "-q", stdout=full_device)
    assert result.exit_code == 1
    assert result.stderr == "Error: Cannot write to standard output: No space left on device.\n"


def test_cli_neither_reads_nor_prints_json_by_default_on_a_terminal():
    controller_fd, terminal_fd = pty.openpty()
    result = run_process("gmm", stdin=terminal_fd)
    assert result.exit_code == 2
    assert "--help" in result.stderr
    assert "add -o FILE" in run_process("kmeans", COIN, stdout=terminal_fd).stderr
    run_process("gmm", COIN, "-o", "-", stdout=terminal_fd)
    assert json.loads(os.read(controller_fd, 4096))["method"] == "gmm"
    os.close(controller_fd)
    os.close(terminal_fd)


def test_shell_completion_completes_an_option():
    completion_environment = {
        "_MIXFIT_COMPLETE": "bash_complete",
        "COMP_WORDS": "mixfit gmm --tran",
        "COMP_CWORD": "2",
    }
    assert run_process(env=os.environ | completion_environment).stdout == "plain,--transform\n"
