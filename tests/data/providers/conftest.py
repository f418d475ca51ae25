import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from nextbar.data.providers import alphavantage, coingecko
from nextbar.data.providers.client import Clock
from nextbar.data.providers.fetch import fetch
from nextbar.data.providers.settings import FetchSettings
from nextbar.data.readers.ingest import find_files, ingest
from nextbar.data.readers.settings import IngestSettings

TOO_FINE = 422, {"chart": {"result": None, "error": {"description": "1h data not available"}}}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        self.server.seen.append(SimpleNamespace(path=address.path, query=query, sent=self.headers))
        replies = self.server.route(address.path, query)
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if reply is None:
            return
        status, body, *headers = reply if isinstance(reply, tuple) else (200, reply)
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Stands in for the providers. It gives its `replies` in turn, and repeats the last.

    A reply is a body, (status, body, *headers), or None to hang up.
    """
    with HTTPServer(("127.0.0.1", 0), Handler) as stub:
        stub.replies, stub.seen, stub.route = [{}], [], lambda path, query: stub.replies
        url = f"http://127.0.0.1:{stub.server_port}"
        monkeypatch.setattr(alphavantage, "URL", f"{url}/query")
        monkeypatch.setattr(coingecko, "URL", f"{url}/free")
        monkeypatch.setattr(coingecko, "PRO_URL", f"{url}/pro")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv(alphavantage.KEY_VARIABLE, "SECRET123")
        monkeypatch.delenv(coingecko.KEY_VARIABLE, raising=False)
        monkeypatch.delenv(coingecko.PRO_KEY_VARIABLE, raising=False)
        threading.Thread(target=stub.serve_forever, args=(0.005,), daemon=True).start()
        yield stub
        stub.shutdown()


@pytest.fixture(scope="session")
def yfinance(tmp_path_factory):
    module = pytest.importorskip("yfinance")
    module.set_tz_cache_location(str(tmp_path_factory.mktemp("yfinance")))
    return module


@pytest.fixture
def yahoo(server, yfinance, monkeypatch):
    """Sends the real yfinance's requests to `server`, which has replies for each kind of them."""
    from curl_cffi.requests import Session

    yahoo = SimpleNamespace(zone=None, prices=[{}], hourly=[TOO_FINE], earnings=[b"<html></html>"])
    yahoo.asked = lambda: [seen.query for seen in server.seen if "period1" in seen.query]
    send, others = Session.request, server.route

    def to_server(self, method, url, **options):
        address = urlsplit(url)
        local = f"http://127.0.0.1:{server.server_port}/yahoo{address.path}?{address.query}"
        return send(self, method, local, **options)

    def route(path, query):
        if "/chart/" not in path:
            pages = {"/yahoo/calendar/earnings": yahoo.earnings}
            return pages.get(path, [b"crumb"] if "/yahoo" in path else others(path, query))
        if "range" in query:
            return yahoo.zone or yahoo.prices[:1]
        return yahoo.hourly if query["interval"] == "1h" else yahoo.prices

    server.route = route
    monkeypatch.setattr(Session, "request", to_server)
    no_zones = SimpleNamespace(lookup=lambda code: None, store=lambda code, zone: None)
    monkeypatch.setattr(yfinance.cache, "get_tz_cache", lambda: no_zones)
    yfinance.data.YfData.cache_get.cache_clear()
    return yahoo


@pytest.fixture
def desk(tmp_path):
    """Fetches into a folder of its own at 10:00 in New York on Friday 2024-03-08."""
    desk = SimpleNamespace(folder=tmp_path, slept=[], now=datetime(2024, 3, 8, 15, tzinfo=UTC))
    clock = Clock(lambda: desk.now, desk.slept.append)
    desk.fetch = lambda *symbols, **settings: fetch(
        FetchSettings(**settings), tmp_path, symbols, clock=clock
    )
    desk.bars = lambda: (
        ingest(
            [path for path in find_files(tmp_path) if path.parent.name != "events"],
            IngestSettings(),
            tmp_path,
        ).bars
    )
    desk.files = lambda: {
        path.relative_to(tmp_path).as_posix(): path.read_bytes()
        for path in tmp_path.rglob("*")
        if path.is_file()
    }
    return desk


@pytest.fixture
def daily():
    """Makes Alpha Vantage's reply from closes by day of March 2024."""

    def reply(closes, name="Time Series (Daily)"):
        fields = ["1. open", "2. high", "3. low", "4. close"]
        volume = {} if "FX" in name else {"5. volume": "1000"}
        series = {
            f"2024-03-{day:02}": dict.fromkeys(fields, str(close)) | volume
            for day, close in sorted(closes.items(), reverse=True)
        }
        return {"Meta Data": {}, name: series}

    return reply
