import pytest

from nextbar.data.readers.ingest import find_files, ingest
from nextbar.data.readers.settings import IngestSettings


@pytest.fixture
def load(tmp_path):
    """Writes files, given as text or bytes by name, and ingests their folder."""

    def load(files, **settings):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return ingest(find_files(tmp_path), IngestSettings(**settings), tmp_path)

    return load


@pytest.fixture
def read(load):
    """The bars of one file, x.csv."""
    return lambda content, **settings: load({"x.csv": content}, **settings).bars


@pytest.fixture
def column(read):
    """Reads cells as the dates or the closes of a tab-separated file, and gives their values."""

    def column(name, cells, **settings):
        rows = [
            f"{cell}\t{row}" if name == "time" else f"2024-01-{row:02}\t{cell}"
            for row, cell in enumerate(cells, 1)
        ]
        bars = read("Date\tClose\n" + "\n".join(rows) + "\n", **settings)
        return bars.sort("close" if name == "time" else "time")[name].to_list()

    return column
