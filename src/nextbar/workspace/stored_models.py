"""Read what the `train` and `search` stages wrote."""

from nextbar.models.common.model import Walk
from nextbar.models.common.saved import load_walk
from nextbar.models.registry import in_order, tuned_name
from nextbar.workspace import files
from nextbar.workspace.params import values


def stored_models() -> dict[str, Walk]:
    """Each model that is switched on, followed by what its search gave."""
    names = [name for base in in_order(values("train")) for name in (base, tuned_name(base))]
    names += [*(values("baselines") or ()), *(values("plugins.models") or ())]
    folders = {name: files.TRAINED / name for name in names}
    return {
        name: load_walk(path) for name, path in folders.items() if (path / "model.json").exists()
    }
