"""A trained model on disk: JSON for its state, safetensors for weights, CSV for records."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from nextbar.core.errors import NextbarError
from nextbar.core.storage import fingerprint, read_json, replacing, write_json
from nextbar.core.tables import read_csv, write_csv
from nextbar.models.common.model import Trained, Walk

FORMAT = 2
_RECOVER = "`dvc checkout --force` brings back the last good copy; `dvc repro` makes a new one."


def write_sealed(path: Path, content: dict[str, Any]) -> None:
    """JSON with a format version and a checksum."""
    write_json(path, {"format": FORMAT, "checksum": fingerprint(content), "content": content})


def read_sealed(path: Path) -> dict[str, Any]:
    """The content, with the `format` that it was saved in."""
    try:
        sealed = read_json(path)
        if sealed["format"] > FORMAT:
            raise NextbarError(
                f"{path} has format {sealed['format']} and this nextbar reads up to {FORMAT}: "
                "upgrade nextbar."
            )
        if sealed["checksum"] == fingerprint(sealed["content"]):
            return dict(sealed["content"], format=sealed["format"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        pass
    raise damaged(path)


def damaged(path: Path) -> NextbarError:
    return NextbarError(f"The saved model file {path} is missing or damaged. {_RECOVER}")


def mismatched(path: Path) -> NextbarError:
    return NextbarError(f"The saved model {path} belongs to another run. {_RECOVER}")


def identity(trained: Trained) -> str:
    """A hash of all that decides a model's forecasts."""
    return fingerprint([trained.settings, trained.state, fingerprint(_weights(trained))])


def save_trained(trained: Trained, folder: Path) -> None:
    weights = _weights(trained)
    content = {
        "settings": trained.settings,
        "state": trained.state,
        "weights": fingerprint(weights),
        "tables": list(trained.tables),
    }
    with replacing(folder) as scratch:
        write_sealed(scratch / "model.json", content)
        (scratch / "weights.safetensors").write_bytes(weights)
        for name, table in trained.tables.items():
            write_csv(table, scratch / f"{name}.csv")


def load_trained(folder: Path) -> Trained:
    content = read_sealed(folder / "model.json")
    path = folder / "weights.safetensors"
    weights = path.read_bytes() if path.is_file() else b""
    if fingerprint(weights) != content["weights"]:
        raise damaged(path)
    tables = {name: read_csv(folder / f"{name}.csv") for name in content["tables"]}
    return Trained(content["settings"], content["state"], safetensors.numpy.load(weights), tables)


def save_walk(walk: Walk, folder: Path) -> None:
    """The first fit in `folder`, and each refit in `refit-<fold>` inside it."""
    with replacing(folder) as scratch:
        for fold, trained in enumerate(walk):
            save_trained(trained, scratch / f"refit-{fold}" if fold else scratch)


def load_walk(folder: Path) -> Walk:
    refits = range(1, len(list(folder.glob("refit-*"))) + 1)
    return load_trained(folder), *(load_trained(folder / f"refit-{fold}") for fold in refits)


def _weights(trained: Trained) -> bytes:
    return safetensors.numpy.save({k: np.array(v, order="C") for k, v in trained.weights.items()})
