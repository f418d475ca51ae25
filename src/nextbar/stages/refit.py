"""Train `best` again on all rows, for `nextbar predict` alone."""

from nextbar.forecast.forecaster import Forecaster
from nextbar.forecast.refit import RefitSettings, refit
from nextbar.stages.common import files
from nextbar.stages.common.params import section
from nextbar.stages.stored_inputs import stored_dataset


def main() -> None:
    if section("refit", RefitSettings).enabled:
        refit(Forecaster.load(files.FORECASTER), stored_dataset()).save(files.REFIT)
    else:
        files.switch_off(files.REFIT)
