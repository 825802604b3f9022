"""A transient status line on standard error for long-running work."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Timer

lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.spinner import Spinner
lazy from rich.text import Text

DISPLAY_DELAY_SECONDS = 0.6


@contextmanager
def show_progress(quiet: bool) -> Iterator[Callable[[str], None]]:
    """Yield a function that sets the status, which is shown on a terminal unless `quiet`.

    The delay starts at the first status, so a command that waits on a pipe displays nothing.
    """
    if quiet or sys.stderr is None or not sys.stderr.isatty():
        yield lambda _status: None
        return

    spinner = Spinner("dots")
    display = Live(spinner, console=Console(stderr=True), transient=True, redirect_stdout=False)
    timer = Timer(DISPLAY_DELAY_SECONDS, display.start)

    def set_status(status: str) -> None:
        spinner.update(text=Text(status))
        if timer.ident is None:
            timer.start()
            stack.callback(timer.join)
            stack.callback(timer.cancel)

    with ExitStack() as stack:
        stack.callback(display.stop)
        yield set_status
