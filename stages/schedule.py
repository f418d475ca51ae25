"""Set the instants of the refits, and set aside the rows that training may see."""

from contextlib import suppress

import polars as pl

from nextbar.core.progress import log
from nextbar.core.storage import read_json, write_json
from nextbar.data.split import Split, SplitSettings
from nextbar.forecast.training import describe_training, plan_training, why_retrained
from nextbar.workspace import files
from nextbar.workspace.memos import stage_memo
from nextbar.workspace.params import section
from nextbar.workspace.stored_inputs import stored_dataset


def main() -> None:
    panel = pl.read_parquet(files.PANEL, columns=["asset", "time", "step"])
    split, settings = Split(**read_json(files.NORMALIZER)["split"]), section("split", SplitSettings)
    with stage_memo("schedule") as memo:
        given = panel, split, settings.refit_every, memo
        schedule, training = plan_training(stored_dataset(files.INPUTS), *given)
    training.to_frame().write_parquet(files.TRAINING)
    write_json(files.SCHEDULE, schedule.model_dump(mode="json"))

    now = describe_training(training, split, schedule)
    with suppress(FileNotFoundError):
        cause = why_retrained(read_json(files.LAST_TRAINING), now)
        log.info(f"Retraining, as {cause}." if cause else "The training rows are as they were.")
    write_json(files.LAST_TRAINING, now)
