"""The process pool: order of results, worker failures, and termination by a signal."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from itertools import chain

import pytest

from mixfit.errors import MixfitError
from mixfit.execution.executor import TaskExecutor, split_into_batches

# Its tasks never finish, so the script can only exit by terminating its workers.
SCRIPT = f"""
import multiprocessing, os, signal, struct, sys, time
from {TaskExecutor.__module__} import {TaskExecutor.__name__}

def block_forever(_task):
    if sys.argv[1] == "sending":
        frame = sys._getframe()
        while "result_queue" not in frame.f_locals:
            frame = frame.f_back
        os.write(frame.f_locals["result_queue"]._writer.fileno(), struct.pack("!i", 1_000_000))
    print("ready", flush=True)
    time.sleep(3600)

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    try:
        with {TaskExecutor.__name__}(2) as executor:
            list(executor.map(block_forever, range(20), 1.0))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
elif sys.argv[1] == "importing":
    block_forever(None)
"""


def test_map_preserves_the_order_of_tasks():
    with TaskExecutor(2) as executor:
        assert [*executor.map(abs, range(0, -30, -1), 1.0)] == [*range(30)]


def test_map_reports_a_worker_that_died():
    with pytest.raises(MixfitError) as error_info, TaskExecutor(2) as executor:
        list(executor.map(os._exit, [1] * 30, 1.0))
    assert error_info.value.parameter == "jobs"


def test_map_runs_in_process_when_the_work_is_small(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 3)
    with TaskExecutor(None) as executor:
        assert executor.worker_count == 3
        assert [*executor.map(lambda _task: os.getpid(), [0], 0.1)] == [os.getpid()]


@pytest.mark.parametrize("worker_state", ["importing", "running", "sending"])
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_terminates_the_pool_without_waiting_for_tasks(
    tmp_path, signal_number, worker_state
):
    script_path = tmp_path / "script.py"
    script_path.write_text(SCRIPT)
    process = subprocess.Popen(
        [sys.executable, script_path, worker_state],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    )
    try:
        assert process.stdout.readline().startswith("ready")
        # A terminal sends Ctrl-C to the whole process group.
        send_signal = os.killpg if signal_number == signal.SIGINT else os.kill
        send_signal(process.pid, signal_number)
        # The workers share these pipes, so end of file also shows that they have exited.
        _, stderr = process.communicate(timeout=60)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert (process.returncode, stderr) == (128 + signal_number, "")


@pytest.mark.parametrize(
    ("seconds_per_item", "worker_count", "expected_size"),
    [(1e-6, 1, 48), (0.1, 1, 5), (1e-6, 10, 10), (9.0, 1, 1)],
)
def test_split_into_batches_limits_size_by_duration_and_workers(
    seconds_per_item, worker_count, expected_size
):
    actual = split_into_batches(range(100), seconds_per_item, worker_count)
    assert len(actual[0]) == expected_size
    assert [*chain(*actual)] == [*range(100)]
