"""Tune one trained model. A search that is cut short goes on from its finished trials."""

import shutil

from nextbar.core.storage import file_hash, fingerprint
from nextbar.models.common.saved import identity, load_trained, save_trained
from nextbar.models.registry import SEARCHES, search_model, search_settings
from nextbar.workspace import files
from nextbar.workspace.params import values
from nextbar.workspace.stored_inputs import stored_dataset


def main(key: str) -> None:
    """`key` is the search's place in `params.yaml`, such as `search.msnet`."""
    name = key.rpartition(".")[2]
    settings, base = search_settings(name, values(key)), load_trained(files.TRAINED / name)
    # DVC deletes a stage's outputs before it runs, so finished trials are kept elsewhere,
    # under a hash of the data, the code and the parameters.
    read = [file_hash(path) for path in (files.INPUTS, files.STAMPS / f"search@{name}")]
    resume = files.RESUME / name / fingerprint([read, identity(base), values(key)])
    tuned = search_model(name, stored_dataset(), base, settings, resume)
    save_trained(tuned, files.TRAINED / SEARCHES[name])
    shutil.rmtree(resume.parent, ignore_errors=True)
