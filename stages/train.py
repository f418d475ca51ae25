"""Train one model, baseline or plugin."""

from nextbar.models.common.saved import save_trained
from nextbar.models.registry import fit_model, model_settings
from nextbar.workspace import files
from nextbar.workspace.params import values
from nextbar.workspace.stored_inputs import stored_dataset


def main(key: str) -> None:
    """`key` is the model's place in `params.yaml`, such as `train.garch`."""
    name = key.rpartition(".")[2]
    settings = model_settings(name, values(key), key)
    if settings.enabled:
        save_trained(fit_model(name, stored_dataset(), settings), files.TRAINED / name)
    else:
        files.switch_off(files.TRAINED / name)
