"""Read the user's files, or the built-in sample if there are none."""

import tempfile
from pathlib import Path

from nextbar.core.errors import NextbarError
from nextbar.core.progress import log
from nextbar.core.storage import file_hash, write_json
from nextbar.data.panel import NO_EVENTS
from nextbar.data.providers.settings import FetchSettings
from nextbar.data.readers.events import source_events
from nextbar.data.readers.ingest import find_files, ingest
from nextbar.data.readers.settings import IngestSettings
from nextbar.data.sample import write_sample
from nextbar.workspace import files
from nextbar.workspace.params import section


def main() -> None:
    settings, fetch = section("ingest", IngestSettings), section("fetch", FetchSettings)
    found = find_files(files.RAW)
    others = sorted(set(files.RAW.rglob("[!.]*.*")) - set(found))
    unread = [str(path) for path in others if path.suffix.lower() in (".json", ".html", ".htm")]
    message = f"Not read: {', '.join(unread[:5])}. Export prices as CSV, Excel or Parquet."
    if unread and not found:
        raise NextbarError(message)
    if unread:
        log.info(message)
    if found:
        _ingest(files.RAW, settings, sample=False)
    elif files.RAW.with_suffix(".dvc").exists():
        raise NextbarError(f"{files.RAW} has no price file, but DVC tracks it: run `dvc pull`.")
    elif any([*fetch.yahoo.values(), *fetch.alphavantage.values(), *fetch.coingecko.values()]):
        raise NextbarError(f"{files.RAW} has no price file: run `nextbar fetch`.")
    else:
        log.info("%s has no price file, so the built-in sample runs.", files.RAW)
        with tempfile.TemporaryDirectory() as folder:
            write_sample(Path(folder))
            _ingest(Path(folder), settings, sample=True)


def _ingest(root: Path, settings: IngestSettings, sample: bool) -> None:
    paths = find_files(root)
    read = ingest(paths, settings, root)
    read.bars.write_parquet(files.BARS)
    read.findings.write_parquet(files.READING_FINDINGS)
    events = source_events(files.RAW, None, settings)
    (NO_EVENTS if events is None else events).write_parquet(files.EVENTS)
    hashes = {path.relative_to(root).as_posix(): file_hash(path) for path in paths}
    write_json(
        files.SOURCES, {"sample": sample, "sha256": hashes, "sources": read.sources.to_dicts()}
    )
    log.info("Read %d bars of %d series.", len(read.bars), read.bars["asset"].n_unique())
