"""Score the regime detector beside four baselines."""

import polars as pl

from nextbar.core.storage import read_json
from nextbar.core.tables import write_csv
from nextbar.evaluation.regimes import RegimeSettings, score_regimes
from nextbar.features import regime
from nextbar.stages.common import files
from nextbar.stages.common.params import section


def main() -> None:
    folder, scores = files.FEATURES / "regime", pl.DataFrame(schema=["truth", "detector"])
    if files.is_on(folder):
        columns = pl.read_parquet(folder / "columns.parquet").fill_nan(None)
        scores = score_regimes(
            pl.read_parquet(files.PANEL),
            columns.rename(lambda name: name.removeprefix("regime_")),
            section("regimes", RegimeSettings),
            regime.Settings(**read_json(folder / "family.json")["settings"]),
        )
    write_csv(scores, files.REGIMES)
