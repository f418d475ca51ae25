"""Progress on standard error: a bar on a terminal, plain lines elsewhere, silence by default."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("nextbar")
_PLAIN_LINE_SECONDS = 3
_shown: list[str] = []
_remark = [""]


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
        yield from (_bar if sys.stderr.isatty() else _plain_lines)(items, label, total)
    finally:
        _shown.pop()
        _remark[0] = ""


def remark(text: str) -> None:
    """Show `text`, such as the latest loss, beside the progress."""
    _remark[0] = f" ({text})" if _shown else ""


def _bar(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(label, total=total)
        for item in items:
            yield item
            progress.update(task, advance=1, description=label + _remark[0])


def _plain_lines(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    start = last = time.monotonic()
    said = _remark[0]
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if _remark[0] != said or (now - last > _PLAIN_LINE_SECONDS and done < total):
            left = (now - start) / done * (total - done)
            log.info("%s: %d of %d%s, up to %.0f s left", label, done, total, _remark[0], left)
            last, said = now, _remark[0]
