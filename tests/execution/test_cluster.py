"""`--scheduler`, against real Dask processes that the tests start on the loopback interface."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from distributed import Client, LocalCluster
from examples import COIN, MARKET

from mixfit.errors import MixfitError
from mixfit.execution import dask_client
from mixfit.execution.executor import TaskExecutor

LOG_RETURNS = "--transform log-return"
ROLLING_FIT = f"gmm {COIN} {LOG_RETURNS} --rolling 500 --every 2".split()
STARTUP_TIMEOUT_SECONDS = 120
SHORT_RESPONSE_TIMEOUT_SECONDS = 3.0


class ClusterProcesses(NamedTuple):
    address: str
    scheduler: subprocess.Popen
    worker: subprocess.Popen


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def start_cluster(tmp_path):
    """Return a function that starts a scheduler and one worker, as processes to send signals to."""
    processes = []

    def start_process(role, *arguments, has_mixfit):
        setup = "" if has_mixfit else "import sys; sys.modules['mixfit'] = None"
        script = f"{setup}\nfrom distributed.cli.dask_{role} import main\nmain()"
        options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-c", script, *options, *arguments]
        processes.append(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
        return processes[-1]

    def start_cluster(role_without_mixfit=None):
        scheduler_file = tmp_path / "scheduler.json"
        file_option = ["--scheduler-file", scheduler_file]
        scheduler = start_process(
            "scheduler", *file_option, "--port", "0", has_mixfit=role_without_mixfit != "scheduler"
        )
        worker = start_process(
            "worker", *file_option, "--no-nanny", has_mixfit=role_without_mixfit != "worker"
        )
        address = wait_for_address(scheduler_file)
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=STARTUP_TIMEOUT_SECONDS)
        return ClusterProcesses(address=address, scheduler=scheduler, worker=worker)

    yield start_cluster
    for process in processes:
        process.kill()
        process.wait()


def wait_for_address(scheduler_file: Path) -> str:
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        try:
            return json.loads(scheduler_file.read_text())["address"]
        except FileNotFoundError, json.JSONDecodeError:
            time.sleep(0.05)
    pytest.fail(f"The scheduler did not write {scheduler_file}.")


def shorten_response_timeout(monkeypatch):
    monkeypatch.setattr(dask_client, "RESPONSE_TIMEOUT_SECONDS", SHORT_RESPONSE_TIMEOUT_SECONDS)


@pytest.mark.parametrize(
    "command",
    [
        f"gmm market.csv --all-columns {LOG_RETURNS}",
        f"gmm market.csv -c OIL {LOG_RETURNS} --rolling 500",
        f"gmm market.csv -c OIL {LOG_RETURNS} -k 1-2 --bootstrap 99",
        "backtest market.csv --all-columns --window 500",
        "allocate market.csv --all-columns --rebalance 200",
    ],
)
def test_scheduler_output_equals_local_output(tmp_path, client, command):
    # The workers run in another directory, so they cannot read this file.
    (tmp_path / "market.csv").write_bytes(MARKET.read_bytes())

    def capture_output(*options):
        # A subprocess has one BLAS thread. The threads of this process would change last digits.
        arguments = [sys.executable, "-m", "mixfit", *command.split(), *options]
        return subprocess.check_output(arguments, stderr=subprocess.STDOUT, cwd=tmp_path)

    def count_tasks():
        return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    initial_task_count = count_tasks()
    assert capture_output("--scheduler", client.scheduler.address) == capture_output()
    assert count_tasks() > initial_task_count


def test_scheduler_output_is_complete_when_a_worker_is_killed(run, client):
    killed_workers = []

    def kill_busy_worker():
        deadline = time.monotonic() + 60
        while not killed_workers and time.monotonic() < deadline:
            for nanny in client.cluster.workers.values():
                if not killed_workers and client.processing().get(nanny.worker_address):
                    os.kill(nanny.pid, signal.SIGKILL)
                    killed_workers.append(nanny)

    thread = threading.Thread(target=kill_busy_worker)
    thread.start()
    actual = run(*ROLLING_FIT, "--scheduler", client.scheduler.address)
    thread.join()
    assert killed_workers
    assert actual == run(*ROLLING_FIT, "--jobs", 1)


def test_map_waits_for_a_task_that_outlasts_the_response_timeout(client, monkeypatch):
    with TaskExecutor(scheduler=client.scheduler.address) as executor:
        shorten_response_timeout(monkeypatch)
        assert [*executor.map(time.sleep, [SHORT_RESPONSE_TIMEOUT_SECONDS + 3], 1.0)] == [None]


def test_connection_rejects_another_mixfit_version(run, client, monkeypatch):
    monkeypatch.setattr(dask_client, "__version__", "9.9")
    result = run(*ROLLING_FIT, "--scheduler", client.scheduler.address, code=1)
    assert "Install version 9.9" in result.stderr


@pytest.mark.parametrize("role", ["scheduler", "worker"])
def test_connection_names_the_process_without_mixfit(start_cluster, role):
    cluster = start_cluster(role_without_mixfit=role)
    with (
        pytest.raises(MixfitError, match=f"Dask {role} at .* has no mixfit"),
        TaskExecutor(scheduler=cluster.address),
    ):
        pass


@pytest.mark.parametrize("is_listening", [False, True])
def test_connection_fails_when_the_port_is_closed_or_silent(run, monkeypatch, is_listening):
    monkeypatch.setattr(dask_client, "CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as silent_socket:
        silent_socket.bind(("127.0.0.1", 0))
        if is_listening:
            silent_socket.listen()
        _, port = silent_socket.getsockname()
        result = run(*ROLLING_FIT, "--scheduler", f"tcp://127.0.0.1:{port}", code=1)
    assert "does not answer" in result.stderr


def test_connection_names_a_frozen_worker(start_cluster, monkeypatch):
    cluster = start_cluster()
    # The first connection makes the scheduler import mixfit, under the full timeout.
    with TaskExecutor(scheduler=cluster.address):
        cluster.worker.send_signal(signal.SIGSTOP)
    shorten_response_timeout(monkeypatch)
    with (
        pytest.raises(MixfitError, match=r"worker at tcp://127\.0\.0\.1:\d+ has not responded"),
        TaskExecutor(scheduler=cluster.address),
    ):
        pass


@pytest.mark.parametrize(
    ("role", "signal_name", "expected_message"),
    [
        ("scheduler", "SIGSTOP", "scheduler at .* has not responded for 3 seconds"),
        ("scheduler", "SIGKILL", "connection to the Dask scheduler at .* was lost"),
        ("worker", "SIGSTOP", "worker at .* has not responded for 3 seconds"),
        ("worker", "SIGKILL", "no workers for 3 seconds"),
    ],
)
def test_map_reports_the_cause_when_a_process_fails(
    start_cluster, monkeypatch, role, signal_name, expected_message
):
    cluster = start_cluster()
    with TaskExecutor(scheduler=cluster.address) as executor:
        results = executor.map(time.sleep, [0, 600], 1.0)
        next(results)
        shorten_response_timeout(monkeypatch)
        getattr(cluster, role).send_signal(getattr(signal, signal_name))
        with pytest.raises(MixfitError, match=expected_message) as error_info:
            next(results)
    assert error_info.value.parameter == "scheduler"


def test_map_logs_no_traceback_when_the_scheduler_is_killed(start_cluster):
    cluster = start_cluster()
    script = f"""
import os, signal, time
from mixfit import MixfitError
from {TaskExecutor.__module__} import {TaskExecutor.__name__}
with {TaskExecutor.__name__}(scheduler="{cluster.address}") as executor:
    results = executor.map(time.sleep, [0, 600], 1.0)
    next(results)
    os.kill({cluster.scheduler.pid}, signal.SIGKILL)
    try:
        next(results)
    except MixfitError as error:
        print(error.parameter)
"""
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )
    assert (process.stdout, process.stderr) == ("scheduler\n", "")
