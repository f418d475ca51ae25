"""The HTTP session that yfinance is given, which notes what Yahoo really answered.

yfinance makes an empty table of a misspelt symbol, a server's error and a dead connection alike.
"""

import functools
import json
from typing import Any

from curl_cffi import requests

from nextbar.data.providers.client import Passing

_CHART = "/finance/chart/"
# Yahoo's answers for an unknown symbol, and for dates on which it has no bars.
_NO_SUCH_BARS = (400, 404, 422)


class Session(requests.Session):
    """It notes the answers to the requests for prices that were made since `forget`."""

    def __init__(self) -> None:
        super().__init__(impersonate="chrome")
        self.forget()

    def forget(self) -> None:
        self.faults: dict[str, Passing] = {}  # by request
        self.meta: dict[str, Any] = {}  # what Yahoo says of the symbol and its exchange
        self.denied = False  # whether it said that there are no such bars

    def get(self, url: str, **options: Any) -> Any:
        if _CHART not in url:
            return super().get(url, **options)
        # yfinance repeats a refused request with another crumb, and the later answer counts.
        request = str(options.get("params", {}) | {"crumb": url})
        self.faults.pop(request, None)
        try:
            reply = super().get(url, **options)
        except OSError as error:
            self.faults[request] = Passing(f"no answer ({type(error).__name__})", general=True)
            raise
        if (status := reply.status_code) == 200:
            try:
                chart = json.loads(reply.content)["chart"]
                if chart.get("error"):
                    self.denied = True
                else:
                    self.meta = dict(chart["result"][0]["meta"]) | self.meta
            except (ValueError, LookupError, TypeError, AttributeError):
                self.faults[request] = Passing("the reply is empty or not prices")
        elif status == 429:
            self.faults[request] = Passing("the rate limit is reached", general=True)
        elif status >= 500:
            self.faults[request] = Passing(f"the server failed (HTTP {status})")
        elif status in _NO_SUCH_BARS:
            self.denied = True
        else:
            self.faults[request] = Passing(f"access was refused (HTTP {status})", general=True)
        return reply


# yfinance has one session a process, and its crumb goes with that session's cookies.
session = functools.cache(Session)
