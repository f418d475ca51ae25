"""Tune one trained model. A search that is cut short goes on from its finished trials."""

import shutil
from importlib.metadata import version
from pathlib import Path

import nextbar
from nextbar.core.storage import file_hash, fingerprint
from nextbar.models.common.model import ModelSettings, Trained
from nextbar.models.common.saved import identity, load_trained, save_trained
from nextbar.models.registry import SEARCHES, search_model, search_settings
from nextbar.stages.common import files
from nextbar.stages.common.params import values
from nextbar.stages.stored_inputs import stored_dataset

_CODE = ("core", "data", "features", "models", "search")


def main(name: str) -> None:
    settings, output = (
        search_settings(name, values(f"search.{name}")),
        files.TRAINED / SEARCHES[name],
    )
    if not (settings.enabled and files.is_on(files.TRAINED / name)):
        return files.switch_off(output)
    base = load_trained(files.TRAINED / name)
    # DVC deletes a stage's outputs before it runs, so finished trials are kept elsewhere.
    resume = files.RESUME / name / _resume_key(base, settings)
    save_trained(search_model(name, stored_dataset(), base, settings, resume), output)
    return shutil.rmtree(resume.parent, ignore_errors=True)


def _resume_key(base: Trained, settings: ModelSettings) -> str:
    """A hash of the data, the parameters and the code."""
    data = file_hash(files.INPUTS)
    package = Path(nextbar.__file__).parent
    sources = sorted(path for folder in _CODE for path in (package / folder).rglob("*.py"))
    code = [fingerprint(path.read_bytes()) for path in sources]
    return fingerprint(
        [data, identity(base), settings.model_dump(mode="json"), code, version("torch")]
    )
