"""Choose the models' inputs on training rows, and write them for every bar."""

import polars as pl

from nextbar.core.progress import log
from nextbar.core.storage import write_json
from nextbar.core.tables import write_csv
from nextbar.data.normalize import BASE
from nextbar.features.selector import SelectSettings, fitting_rows, select
from nextbar.models.common.dataset import COLUMNS
from nextbar.workspace import files
from nextbar.workspace.params import section
from nextbar.workspace.stored_features import stored_families


def main() -> None:
    settings = section("select", SelectSettings)
    panel = pl.scan_parquet(files.PANEL).select(*COLUMNS, f"^{BASE}.*$").collect()
    stored = [
        (family, columns) for family, columns in stored_families() if columns.collect_schema()
    ]
    rows = fitting_rows(panel["split"], settings)
    training = [(family, columns.collect()[rows]) for family, columns in stored]
    selection, fates = select(panel[rows], training, settings)

    used = pl.selectors.by_name(selection.scaler.columns, require_all=False)
    features = pl.DataFrame([x for _, columns in stored for x in columns.select(used).collect()])
    inputs = pl.DataFrame(selection.transform(panel, features), selection.names, orient="row")
    panel.select(COLUMNS).hstack(inputs).write_parquet(files.INPUTS)
    write_json(files.SELECTION, selection.model_dump(mode="json"))
    write_csv(fates, files.FEATURE_FATES)
    log.info("The models get %d inputs; %s says why.", len(selection.names), files.FEATURE_FATES)
