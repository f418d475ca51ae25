"""Everything that was fitted, from file to forecast, as one thing that saves and loads whole."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.core.settings import Section, suggest
from nextbar.core.storage import fingerprint, replacing, writing
from nextbar.data.clean import CleanSettings
from nextbar.data.findings import warn_of
from nextbar.data.labels import Labeller
from nextbar.data.normalize import Normalizer
from nextbar.data.panel import NO_EVENTS
from nextbar.data.readers.settings import IngestSettings
from nextbar.data.schedule import Schedule
from nextbar.features.registry import Family
from nextbar.features.selection import Selection
from nextbar.forecast.calibration import BEST, Calibration
from nextbar.forecast.drift import TrainingRange
from nextbar.forecast.folds import Folds, in_order
from nextbar.forecast.migration import upgraded
from nextbar.models import har
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Prediction, Walk
from nextbar.models.common.saved import (
    identity,
    load_walk,
    mismatched,
    read_sealed,
    save_walk,
    write_sealed,
)
from nextbar.models.common.walk import unpacked

MANIFEST = "forecaster.json"


class Preparation(Section):
    """How bars become model inputs."""

    ingest: IngestSettings
    clean: CleanSettings
    normalizer: Normalizer
    labeller: Labeller
    families: tuple[Family, ...]
    selection: Selection
    training_range: TrainingRange

    @property
    def context(self) -> set[str]:
        """The context series that the inputs need."""
        columns = (name.split("_", 2) for name in self.selection.scaler.columns)
        return {parts[2] for parts in columns if parts[0] == "context" and len(parts) == 3}


@dataclass(frozen=True, eq=False, repr=False)
class Forecaster:
    """A run's fitted models, with all that turns prices into their forecasts.

    Get one from `nextbar.run(...).forecaster` or `Forecaster.load`. It holds every fit of the
    walk forward, and forecasts from each bar with the one that was in force then. So its
    forecast from a past bar is the backtest's, and from a new bar that of the last fit.

    Attributes
    ----------
    names : list of str
        The models, and `best`.
    horizons : tuple of int or str
        As written in `target.horizon`.
    trained_through : datetime
        The last time whose price the newest weights saw.
    events : polars.DataFrame
        The dates known in advance that the run was given.

    Examples
    --------
    >>> forecaster = nextbar.Forecaster.load("models/forecaster")
    >>> forecaster.predict("today.csv").select("asset", "horizon", "close", "q0.01")
    """

    preparation: Preparation
    schedule: Schedule
    models: Mapping[str, Walk]
    calibrations: tuple[tuple[Calibration, ...], ...]  # for each fold, and in it each horizon
    events: pl.DataFrame

    def __repr__(self) -> str:
        return (
            f"Forecaster({', '.join(self.names)}; horizons {list(self.horizons)}; "
            f"trained through {str(self.trained_through).removesuffix(' 00:00:00')})"
        )

    @property
    def names(self) -> list[str]:
        return [*self.models, BEST]

    @property
    def horizons(self) -> tuple[int | str, ...]:
        return self.preparation.labeller.horizons

    @property
    def trained_through(self) -> Any:
        return self.schedule.trained_through[-1]

    @cached_property
    def folds(self) -> Folds:
        return Folds(self.models, self.schedule, self.preparation.selection.names)

    def fitted_identity(self) -> str:
        """A hash of all that was fitted."""
        calibrations = (one for fold in self.calibrations for one in fold)
        parts = (self.preparation, self.schedule, *calibrations)
        models = [(name, list(map(identity, walk))) for name, walk in self.models.items()]
        return fingerprint([[one.model_dump(mode="json") for one in parts], models])

    def predict(self, source: Any, model: str = BEST, *, events: Any = None) -> pl.DataFrame:
        """Forecast each asset from its newest bar, without training.

        Parameters
        ----------
        source : path, list of paths, or a pandas or polars frame
            Whatever `nextbar.read` takes, with the context series that the run had. Assets that
            training never saw are forecast too. Each needs 60 bars, and about 3,000 are used.
        model : str, default "best"
            One of `names`.
        events : path or frame, optional
            Dates known in advance. By default those in the `events/` of a source that is a
            folder, or else those that the run was given.

        Returns
        -------
        polars.DataFrame
            A row for each asset and horizon, with the columns of `reports/forecasts.parquet`,
            then `var95`, `var975` and `var99`, a long position's VaR in a share of the close;
            `drift`, which says when the inputs are unlike any in training; and `findings`,
            which says what is doubted or was changed in the latest prices.

        Warns
        -----
        UserWarning
            For what was doubted, found false or left out in the latest prices.

        See Also
        --------
        nextbar.outlook : The same, with the books, the workbook and the journal.
        """
        from nextbar.forecast.live import read_latest

        _, latest = read_latest(self, source, [model], events)
        warn_of(latest.findings, latest.panel)
        return latest.forecasts

    def members(self, names: Sequence[str], fold: int = -1) -> list[str]:
        """The models that must run for `names` in that fold."""
        for name in names:
            if name not in self.names:
                raise NextbarError(f"There is no model {name!r}. {suggest(name, self.names)}")
        each = (one.members(name) for one in self.calibrations[fold] for name in names)
        return list(dict.fromkeys(member for members in each for member in members))

    def predictions(
        self, names: Sequence[str], data: Dataset, rows: Rows
    ) -> dict[str, list[Prediction]]:
        """Each named model's finished prediction for each horizon, in scaled returns."""
        if "har" in self.models:
            fits = [unpacked(trained)[0] for trained in self.models["har"]]
            data = har.anchored(data, fits, self.schedule, rows)
        places = self.folds.of_rows(data, rows)
        lifts = [one.bars["lift"].to_numpy()[rows] for one in data.each()]
        parts: dict[str, list[list[Prediction]]] = {name: [] for name in names}
        for fold, own in places.items():
            raw = self.folds.predict(self.members(names, fold), data, rows[own])
            for name in names:
                parts[name].append(
                    [
                        calibration.apply(name, {m: x[k] for m, x in raw.items()}, lifts[k][own])
                        for k, calibration in enumerate(self.calibrations[fold])
                    ]
                )
        return {name: in_order(each, places) for name, each in parts.items()}

    def save(self, folder: str | Path) -> None:
        """Write it to `folder` as JSON and safetensors, in one step.

        The folder must be new, empty, or hold a saved forecaster, which is replaced. A plugin's
        code is not saved: loading needs `plugins/` in the current folder.
        """
        folder = Path(folder).expanduser().resolve()
        if folder == Path.cwd():
            raise NextbarError("Saving would replace the current folder: name one inside it.")
        with writing(folder):
            others = _others(folder)
        if others:
            raise NextbarError(
                f"{folder} holds something else ({others[0].name}): move that, or save elsewhere."
            )
        manifest = {
            "preparation": self.preparation.model_dump(mode="json"),
            "schedule": self.schedule.model_dump(mode="json"),
            "calibrations": [[x.model_dump() for x in fold] for fold in self.calibrations],
            "models": {name: list(map(identity, walk)) for name, walk in self.models.items()},
            "events": self.events.cast(pl.String).write_csv(),
        }
        with replacing(folder) as scratch:
            write_sealed(scratch / MANIFEST, manifest)
            for name, walk in self.models.items():
                save_walk(tuple(replace(one, tables={}) for one in walk), scratch / name)

    @staticmethod
    def load(folder: str | Path = "models/forecaster") -> "Forecaster":
        """Read what `save` or a workspace's run wrote, in this release or an earlier one.

        Loading runs no pickle. A damaged file, or one from another run, is refused.
        """
        folder = Path(folder).expanduser()
        if not folder.is_dir():
            raise NextbarError(
                f"There is no trained model in {folder}. Run `dvc repro` in this workspace, or "
                "`dvc checkout` to bring back the last good one."
            )
        manifest = read_sealed(folder / MANIFEST)
        models = {name: load_walk(folder / name) for name in manifest["models"]}
        for name, walk in models.items():
            if list(map(identity, walk)) != np.ravel(manifest["models"][name]).tolist():
                raise mismatched(folder / name)
        manifest, models = upgraded(manifest, models)
        return Forecaster(
            Preparation(**manifest["preparation"]),
            Schedule(**manifest["schedule"]),
            models,
            tuple(tuple(Calibration(**x) for x in fold) for fold in manifest["calibrations"]),
            pl.read_csv(manifest["events"].encode(), schema=NO_EVENTS.schema),
        )


def _others(folder: Path) -> list[Path]:
    """The files at or under `folder` that no forecaster wrote."""
    if folder.is_file():
        return [folder]
    found = [path for path in folder.rglob("*") if not path.is_dir()]
    if folder / MANIFEST not in found:
        return found
    models = "|".join(map(re.escape, read_sealed(folder / MANIFEST)["models"]))
    ours = rf"{MANIFEST}|({models})/(refit-\d+/)?(model\.json|weights\.safetensors)"
    return [path for path in found if not re.fullmatch(ours, path.relative_to(folder).as_posix())]
