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


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        self.server.seen.append(SimpleNamespace(path=address.path, query=query, sent=self.headers))
        replies = self.server.replies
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
    """Stands in for both HTTP providers. It gives its `replies` in turn, and repeats the last.

    A reply is a body, (status, body, *headers), or None to hang up.
    """
    with HTTPServer(("127.0.0.1", 0), Handler) as stub:
        stub.replies, stub.seen = [{}], []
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


@pytest.fixture
def desk(tmp_path):
    """Fetches into a folder of its own at 10:00 in New York on Friday 2024-03-08."""
    desk = SimpleNamespace(folder=tmp_path, slept=[], now=datetime(2024, 3, 8, 15, tzinfo=UTC))
    clock = Clock(lambda: desk.now, desk.slept.append)
    desk.fetch = lambda *symbols, **settings: fetch(
        FetchSettings(**settings), tmp_path, symbols, clock=clock
    )
    desk.bars = lambda: ingest(find_files(tmp_path), IngestSettings(), tmp_path).bars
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
