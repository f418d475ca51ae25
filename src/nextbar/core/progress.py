"""Progress on standard error: a bar on a terminal, plain lines elsewhere, silence by default."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("nextbar")
_PLAIN_LINE_SECONDS = 5
_shown: list[str] = []


def show_progress() -> None:
    """Turn on messages and progress bars, as the pipeline's stages do."""
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    """Yield `items`, showing the time left. Only the outermost loop of several items is shown."""
    if _shown or total < 2 or not log.isEnabledFor(logging.INFO):
        yield from items
        return
    _shown.append(label)
    try:
        if sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            console = Console(stderr=True)
            yield from progress.track(items, label, total, console=console, transient=True)
        else:
            yield from _plain_lines(items, label, total)
    finally:
        _shown.pop()


def _plain_lines(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    start = last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - last > _PLAIN_LINE_SECONDS and done < total:
            left = (now - start) / done * (total - done)
            log.info("%s: %d of %d, up to %.0f s left", label, done, total, left)
            last = now
