"""Everything that was fitted, from file to forecast, as one thing that saves and loads whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from nextbar.core.errors import NextbarError
from nextbar.core.settings import Section, suggest
from nextbar.core.storage import replacing
from nextbar.data.clean import CleanSettings
from nextbar.data.normalize import Normalizer
from nextbar.data.readers.settings import IngestSettings
from nextbar.features.registry import Family
from nextbar.features.selection import Selection
from nextbar.forecast.calibration import BEST, Calibration
from nextbar.forecast.drift import TrainingRange
from nextbar.models.common.model import Predictor, Trained
from nextbar.models.common.saved import (
    identity,
    load_trained,
    mismatched,
    read_sealed,
    save_trained,
    write_sealed,
)
from nextbar.models.registry import load_model

MANIFEST = "forecaster.json"


class Preparation(Section):
    """How bars become model inputs."""

    ingest: IngestSettings
    clean: CleanSettings
    normalizer: Normalizer
    families: tuple[Family, ...]
    selection: Selection
    training_range: TrainingRange

    @property
    def context(self) -> set[str]:
        """The context series that the inputs need."""
        columns = (name.split("_", 2) for name in self.selection.scaler.columns)
        return {parts[2] for parts in columns if parts[0] == "context" and len(parts) == 3}


@dataclass(frozen=True)
class Forecaster:
    preparation: Preparation
    models: Mapping[str, Trained]
    calibration: Calibration
    _predictors: dict[str, Predictor] = field(default_factory=dict, init=False, compare=False)

    @property
    def names(self) -> list[str]:
        return [*self.models, BEST]

    def members(self, names: Sequence[str]) -> dict[str, Predictor]:
        """The loaded models behind `names`."""
        for name in names:
            if name not in self.names:
                raise NextbarError(f"There is no model {name!r}. {suggest(name, self.names)}")
        needed = [member for name in names for member in self.calibration.members(name)]
        for name in needed:
            if name not in self._predictors:
                inputs = self.preparation.selection.names
                self._predictors[name] = load_model(name, self.models[name], inputs)
        return {name: self._predictors[name] for name in needed}

    def save(self, folder: Path) -> None:
        manifest = {
            "preparation": self.preparation.model_dump(mode="json"),
            "calibration": self.calibration.model_dump(mode="json"),
            "models": {name: identity(trained) for name, trained in self.models.items()},
        }
        with replacing(folder) as scratch:
            write_sealed(scratch / MANIFEST, manifest)
            for name, trained in self.models.items():
                save_trained(replace(trained, tables={}), scratch / name)

    @staticmethod
    def load(folder: str | Path = "models/forecaster") -> "Forecaster":
        folder = Path(folder)
        if not folder.is_dir():
            raise NextbarError(
                f"There is no trained model in {folder}. Run `dvc repro` in this workspace, or "
                "`dvc checkout` to bring back the last good one."
            )
        manifest = read_sealed(folder / MANIFEST)
        models = {name: load_trained(folder / name) for name in manifest["models"]}
        for name, trained in models.items():
            if identity(trained) != manifest["models"][name]:
                raise mismatched(folder / name)
        return Forecaster(
            Preparation(**manifest["preparation"]), models, Calibration(**manifest["calibration"])
        )
