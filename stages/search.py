"""Tune one trained model. A search that is cut short goes on from its finished trials."""

import shutil

from nextbar.core.storage import file_hash, fingerprint
from nextbar.models.common.saved import identity, load_walk, save_walk
from nextbar.models.common.walk import search_model
from nextbar.models.registry import search_settings, tuned_name
from nextbar.workspace import files
from nextbar.workspace.params import values
from nextbar.workspace.stored_inputs import stored_dataset, stored_schedule


def main(key: str) -> None:
    """`key` is the search's place in `params.yaml`, such as `search.msnet`."""
    name = key.rpartition(".")[2]
    settings, base = search_settings(name, values(key)), load_walk(files.TRAINED / name)
    # DVC deletes a stage's outputs before it runs, so finished trials are kept elsewhere,
    # under a hash of the data, the code and the parameters.
    read = [file_hash(path) for path in (files.TRAINING, files.STAMPS / f"search@{name}")]
    resume = files.RESUME / name / fingerprint([read, identity(base[0]), values(key)])
    data, instants = stored_dataset(files.TRAINING), stored_schedule().instants
    tuned = search_model(name, data, instants, base, settings, resume)
    save_walk(tuned, files.TRAINED / tuned_name(name))
    shutil.rmtree(resume.parent, ignore_errors=True)
