"""The built-in sample: the S&P 500, NASDAQ and WTI history that the `arch` package ships."""

from pathlib import Path

SERIES = {"index/SP500.csv": "sp500", "index/NASDAQ.csv": "nasdaq", "commodity/WTI.csv": "wti"}
# The sample's book, as `read_positions` takes it: each asset's value in US dollars.
POSITIONS = {"SP500": 1_000_000, "NASDAQ": -400_000, "WTI": 150_000}


def write_sample(folder: Path) -> None:
    """Lay the sample out in `folder`, as a user's files would be."""
    import importlib

    for file, name in SERIES.items():
        table = importlib.import_module(f"arch.data.{name}").load()
        # WTI has blank rows for holidays, which are not gaps.
        table = table.rename(columns={"DCOILWTICO": "Close"}).dropna().rename_axis("Date")
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(folder / file)
