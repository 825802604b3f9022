"""A connection to a Dask cluster, on which every wait has a timeout."""

import logging
import pkgutil
import re
import socket
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from typing import Any

lazy import distributed

from mixfit.errors import MixfitError
from mixfit.version import __version__

# For the scheduler to accept a connection, and then to have a worker.
CONNECT_TIMEOUT_SECONDS = 5.0
# For a reply from the scheduler, a heartbeat from a worker, or a worker to replace the last one.
# Dask's workers send a heartbeat every 0.5 to 5 seconds, also while they run a task.
RESPONSE_TIMEOUT_SECONDS = 15.0
CLOSE_TIMEOUT_SECONDS = 1.0
POLL_INTERVAL_SECONDS = 1.0
MAX_PORT = 65_535
MAX_HANDSHAKE_BYTES = 1 << 20

_ADDRESS_PATTERN = re.compile(
    r"(?:(?P<scheme>tcp|tls)://)?(?:(?P<host>[\w.-]+)|\[(?P<ipv6_host>[0-9a-fA-F:]+)\])"
    r":(?P<port>[0-9]{1,5})"
)
# A function of the standard library can also be called in a process that lacks mixfit.
_VERSION_QUERY = (pkgutil.resolve_name, "mixfit:__version__")


class ClusterConnection:
    """Submits tasks through the Dask `client`, and monitors the cluster at `address`."""

    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = address
        self._executor = client.get_executor(pure=False)
        # For each worker, its last heartbeat on the scheduler's clock, and when it was first
        # observed on the local clock. The two clocks are never compared.
        self._heartbeats: dict[str, tuple[float, float]] = {}

    def submit_task[T, R](self, function: Callable[[T], R], argument: T) -> Future[R]:
        """Schedule ``function(argument)`` on the cluster."""
        with self._translate_connection_errors():
            future: Future[R] = self._executor.submit(function, argument)
        return future

    def wait_for_result[R](self, future: Future[R]) -> R:
        """Return the result of `future`, however long it runs, while the cluster is responsive."""
        self._heartbeats = {}
        deadline = time.monotonic() + RESPONSE_TIMEOUT_SECONDS
        while not wait([future], POLL_INTERVAL_SECONDS).done:
            workers = self._fetch_workers()
            self._check_heartbeats(workers)
            if workers:
                deadline = time.monotonic() + RESPONSE_TIMEOUT_SECONDS
            elif time.monotonic() > deadline:
                raise _build_error(
                    f"The Dask scheduler at {self._address} has had no workers for "
                    f"{RESPONSE_TIMEOUT_SECONDS:g} seconds. Start workers, and run again."
                )
        try:
            return future.result()
        except CancelledError:
            self._fetch_workers()  # Raises if the cause is a lost connection.
            raise _build_error(
                f"The Dask scheduler at {self._address} canceled a task, as it does when the "
                "cluster restarts. Run again."
            ) from None
        except Exception as error:
            if not type(error).__module__.startswith("distributed"):
                raise
            raise _build_error(
                f"A task failed on the Dask cluster at {self._address}: {error!r}. Check the logs "
                "of its workers."
            ) from None

    def count_threads(self) -> int:
        """Return the total number of threads of the workers."""
        return sum(worker["nthreads"] for worker in self._fetch_workers().values())

    def validate_cluster(self) -> None:
        """Check that there are workers, and that they and the scheduler run this version."""
        with self._translate_connection_errors():
            try:
                version = self._client.run_on_scheduler(
                    *_VERSION_QUERY, callback_timeout=RESPONSE_TIMEOUT_SECONDS
                )
            except ImportError, AttributeError:
                version = None
        # The scheduler unpickles each task, so it imports mixfit as the workers do.
        _check_version(f"The Dask scheduler at {self._address}", version)
        for worker_address, version in self._fetch_versions(self._wait_for_workers()).items():
            _check_version(f"The Dask worker at {worker_address}", version)

    def _wait_for_workers(self) -> dict[str, Any]:
        deadline = time.monotonic() + CONNECT_TIMEOUT_SECONDS
        while not (workers := self._fetch_workers()):
            if time.monotonic() > deadline:
                raise _build_error(
                    f"The Dask scheduler at {self._address} has no workers after "
                    f"{CONNECT_TIMEOUT_SECONDS:g} seconds. Start workers, and run again."
                )
            time.sleep(POLL_INTERVAL_SECONDS / 10)
        return workers

    def _fetch_versions(self, workers: dict[str, Any]) -> dict[str, object]:
        """Return the mixfit version, or the import error, of each of `workers`."""
        with self._translate_connection_errors():
            try:
                versions = self._client.run(
                    *_VERSION_QUERY, on_error="return", callback_timeout=RESPONSE_TIMEOUT_SECONDS
                )
            except TimeoutError:
                current_workers = self._fetch_workers(CONNECT_TIMEOUT_SECONDS)
                addresses = workers.keys() & current_workers.keys() or workers.keys()
                last_seen = {
                    address: (workers | current_workers)[address]["last_seen"]
                    for address in addresses
                }
                raise _build_frozen_worker_error(
                    min(last_seen, key=last_seen.__getitem__)
                ) from None
        for address, version in versions.items():
            if isinstance(version, OSError):
                raise _build_error(
                    f"The Dask worker at {address} does not answer ({version}). Restart or stop "
                    "it, and run again."
                )
        return dict(versions)

    def _fetch_workers(self, timeout: float | None = None) -> dict[str, Any]:
        """Return the scheduler's record of each worker, by address."""
        with self._translate_connection_errors():
            identity = self._client.sync(
                self._client.scheduler.identity,
                n_workers=-1,
                callback_timeout=timeout or RESPONSE_TIMEOUT_SECONDS,
            )
        return dict(identity["workers"])

    def _check_heartbeats(self, workers: dict[str, Any]) -> None:
        now = time.monotonic()
        for address, worker in workers.items():
            last_seen, observed_at = self._heartbeats.get(address, (None, now))
            if worker["last_seen"] != last_seen:
                self._heartbeats[address] = (worker["last_seen"], now)
            elif now - observed_at > RESPONSE_TIMEOUT_SECONDS:
                raise _build_frozen_worker_error(address)

    @contextmanager
    def _translate_connection_errors(self) -> Iterator[None]:
        """Convert a timeout or a lost connection to the scheduler into a `MixfitError`."""
        lost_connection_error = _build_error(
            f"The connection to the Dask scheduler at {self._address} was lost. Restart the "
            "scheduler, and run again."
        )
        if self._client.status != "running":
            raise lost_connection_error
        try:
            yield
        except Exception as error:
            if isinstance(error, MixfitError):
                raise
            if self._client.status != "running":
                raise lost_connection_error from None
            if isinstance(error, TimeoutError):
                raise _build_error(
                    f"The Dask scheduler at {self._address} has not responded for "
                    f"{RESPONSE_TIMEOUT_SECONDS:g} seconds. Restart it, and run again."
                ) from None
            if isinstance(error, OSError):
                raise lost_connection_error from None
            raise


@contextmanager
def connect_to_cluster(address: str) -> Iterator[ClusterConnection]:
    """Connect to the scheduler at `address`, and validate its cluster."""
    address_match = _ADDRESS_PATTERN.fullmatch(address)
    if not address_match or not 0 < int(address_match["port"]) <= MAX_PORT:
        raise _build_error(
            f"Invalid `--scheduler {address!r}`: it is not an address such as tcp://HOST:8786."
        )
    try:
        client_class: Any = distributed.Client
    except ImportError:
        raise _build_error(
            "`--scheduler` requires mixfit's 'cluster' extra. "
            "Install it with: python -m pip install 'dask[distributed]'"
        ) from None
    # Dask logs a traceback for each failure that is reported here as an error. It configures the
    # level of the client's logger separately.
    for logger_name in ("distributed", "distributed.client"):
        logging.getLogger(logger_name).setLevel(logging.CRITICAL)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="distributed")
        try:
            _probe_scheduler_port(
                address_match["host"] or address_match["ipv6_host"],
                int(address_match["port"]),
                is_encrypted=address_match["scheme"] == "tls",
            )
            client = client_class(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise _build_error(
                f"The Dask scheduler at {address} does not answer within "
                f"{CONNECT_TIMEOUT_SECONDS:g} seconds ({str(error) or 'timed out'}). Check the "
                "address, and start or restart the scheduler."
            ) from None
        try:
            connection = ClusterConnection(client, address)
            connection.validate_cluster()
            yield connection
        finally:
            # An unresponsive scheduler never acknowledges the close.
            with suppress(OSError):
                client.close(timeout=CLOSE_TIMEOUT_SECONDS)


def _probe_scheduler_port(host: str, port: int, *, is_encrypted: bool) -> None:
    """Raise OSError unless a scheduler listens on `port`, because Dask retries a closed port."""
    with socket.create_connection((host, port), CONNECT_TIMEOUT_SECONDS) as probe:
        if is_encrypted:
            return
        # A scheduler sends its handshake first, prefixed by the length.
        if not 0 < int.from_bytes(probe.recv(8), "little") < MAX_HANDSHAKE_BYTES:
            raise OSError("another service is listening on that port")


def _check_version(process_description: str, version: object) -> None:
    if version != __version__:
        installed = f"mixfit {version}" if isinstance(version, str) else "no mixfit"
        raise _build_error(
            f"{process_description} has {installed}. Install version {__version__} there."
        )


def _build_frozen_worker_error(worker_address: str) -> MixfitError:
    return _build_error(
        f"The Dask worker at {worker_address} has not responded for "
        f"{RESPONSE_TIMEOUT_SECONDS:g} seconds. Restart or stop it, and run again."
    )


def _build_error(message: str) -> MixfitError:
    return MixfitError(message, parameter="scheduler")
