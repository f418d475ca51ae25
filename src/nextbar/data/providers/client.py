"""What the providers share: failures, pacing, bounded retries and requests that hide their key."""

import contextlib
import json
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any, TypeVar
from urllib.parse import quote_plus

import polars as pl
import requests

T = TypeVar("T")

BACKOFF_SECONDS = (5, 20, 60)
MAX_WAIT_SECONDS = 120
MAX_REPLY_BYTES = 2**26
TIMEOUT_SECONDS = 30

PRICES = ("open", "high", "low", "close")
SPLIT = "stock_splits"  # 4 on the first bar after a 4-for-1, and 0 where there is none


class Failure(Exception):
    """This symbol cannot be had. The message gives the cause and the remedy."""


class Refusal(Failure):
    """Nothing more can be had from this provider now, so its other symbols are not tried."""


class Passing(Failure):
    """A failure that may pass. If it does not and `general` is set, it is a `Refusal`."""

    def __init__(self, message: str, *, general: bool = False, wait: float = 0) -> None:
        super().__init__(message)
        self.general, self.wait = general, wait


@dataclass(frozen=True)
class Clock:
    """The time and the means of waiting, which tests replace."""

    now: Callable[[], datetime] = lambda: datetime.now(UTC)
    sleep: Callable[[float], None] = time.sleep


@dataclass(frozen=True)
class Download:
    """Finished bars: `time` (a date, or naive UTC), `close` and what else the provider has."""

    bars: pl.DataFrame
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Earnings:
    """A share's reports, past and coming (`date` and `timing`), and the date at its exchange."""

    dates: pl.DataFrame
    today: date


class Provider:
    """One provider for the length of a run, which spaces and retries its requests."""

    pause_seconds = 1.0

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self._started = False

    def download(self, code: str, start: date | None, interval: str) -> Download:
        """The finished bars of `code` from `start` on, or all that can be had."""
        raise NotImplementedError

    def earnings(self, code: str) -> Earnings | None:
        """The reports of `code`, which was just downloaded. None if there are none to be had."""
        return None

    def patiently(self, request: Callable[[], T]) -> T:
        """Make a request in its turn, and again a few times while its failure may pass."""
        if self._started:
            self.clock.sleep(self.pause_seconds)
        self._started = True
        waits = iter(BACKOFF_SECONDS)
        while True:
            try:
                return request()
            except Passing as failure:
                wait = next(waits, None)
                if wait is None or failure.wait > MAX_WAIT_SECONDS:
                    kind = Refusal if failure.general else Failure
                    raise kind(f"{failure}. Try again later.") from None
                self.clock.sleep(max(wait, failure.wait))


def require_daily(interval: str) -> None:
    """Refuse an interval that only Yahoo serves."""
    if interval != "1d":
        raise Refusal(f"only daily bars come from here, not {interval}. Set fetch.interval to 1d.")


def listing(times: pl.Series) -> str:
    """Bars in words: a few by their times, and more by their span."""
    if len(times) > 3:
        return f"{len(times):,} bars from {times[0]} to {times[-1]}"
    return f"the bar{'s' * (len(times) > 1)} of {', '.join(map(str, times))}"


def hide(text: object, key: str) -> str:
    """A provider's words as one short printable line, without the key that they may quote."""
    line = " ".join(_without(str(text), key).split())
    return "".join(filter(str.isprintable, line))[:200]


def _without(text: str, key: str) -> str:
    for form in (key, key.upper(), quote_plus(key)) if key else ():
        text = text.replace(form, "***")
    return text


def get_json(
    url: str, query: dict[str, str], headers: dict[str, str], key: str
) -> tuple[int, dict[str, Any]]:
    """The status and JSON object of a reply that is not worth asking for again."""
    try:
        # A redirect would carry the key to another host.
        with (
            _hidden_from_logs(key),
            requests.get(
                url,
                params=query,
                headers=headers,
                timeout=TIMEOUT_SECONDS,
                allow_redirects=False,
                stream=True,
            ) as reply,
        ):
            content = bytearray()
            for chunk in reply.iter_content(2**16):
                content += chunk
                if len(content) > MAX_REPLY_BYTES:
                    raise Failure(f"the reply is over {MAX_REPLY_BYTES:,} bytes, so not prices.")
    except (requests.exceptions.InvalidHeader, UnicodeError):
        raise Refusal("the key has characters that no key has. Copy it again.") from None
    except requests.RequestException as error:
        # The error's own text holds the address, and so the key.
        raise Passing(f"no answer ({type(error).__name__})", general=True) from None
    status, after = reply.status_code, reply.headers.get("Retry-After", "")
    if status == 429:
        wait = float(after) if after.isdecimal() else 0
        raise Passing("the rate limit is reached (HTTP 429)", general=True, wait=wait)
    if status >= 500:
        raise Passing(f"the server failed (HTTP {status})")
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        body = None
    if status == 200 and not (body and isinstance(body, dict)):
        raise Passing("the reply is empty or not JSON")
    return status, body if isinstance(body, dict) else {}


@contextlib.contextmanager
def _hidden_from_logs(key: str) -> Iterator[None]:
    """urllib3 logs each address that it asks for, query and all."""

    def redact(record: logging.LogRecord) -> bool:
        record.msg, record.args = _without(record.getMessage(), key), ()
        return True

    loggers = [logging.getLogger(f"urllib3.{name}") for name in ("connection", "connectionpool")]
    for logger in loggers:
        logger.addFilter(redact)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(redact)


@contextlib.contextmanager
def expected_shape() -> Iterator[None]:
    """Turn a reply that is not laid out as documented into a `Failure`."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, OSError):
        raise Failure("the reply is not in the form expected. Try again later.") from None
