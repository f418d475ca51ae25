"""Train one model, baseline or plugin, and refit it at each instant of the schedule."""

from nextbar.models.common.saved import save_walk
from nextbar.models.common.walk import train_model
from nextbar.models.registry import model_settings
from nextbar.workspace import files
from nextbar.workspace.params import values
from nextbar.workspace.stored_inputs import stored_dataset, stored_schedule


def main(key: str) -> None:
    """`key` is the model's place in `params.yaml`, such as `train.garch`."""
    name = key.rpartition(".")[2]
    settings = model_settings(name, values(key), key)
    if not settings.enabled:
        return files.switch_off(files.TRAINED / name)
    walk = train_model(name, stored_dataset(files.TRAINING), stored_schedule().instants, settings)
    return save_walk(walk, files.TRAINED / name)
