"""Train a search's configurations in parallel, each once, and keep them for a resumed run."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from nextbar.core.errors import NextbarError
from nextbar.core.parallel import parallel_map
from nextbar.core.progress import track
from nextbar.core.storage import fingerprint
from nextbar.models.common.model import DivergedError, Trained
from nextbar.models.common.saved import load_trained, save_trained

Config = dict[str, Any]


class Trials:
    """One search's finished trials. `folder`, if given, must be particular to its data and code."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.finished: dict[str, Trained] = {}

    def run(
        self, train: Callable[[Config], Trained], configs: Sequence[Config], label: str
    ) -> list[Trained]:
        """One result a config. A trial that diverged has an empty `state`."""
        keys = [fingerprint(config) for config in configs]
        new = {key: config for key, config in zip(keys, configs, strict=True) if not self._has(key)}
        results = parallel_map(partial(_attempt, train), list(new.values()))
        for key, trained in zip(new, track(results, label, len(new)), strict=True):
            self.finished[key] = trained
            if self.folder:
                save_trained(trained, self.folder / key)
        return [self.finished[key] for key in keys]

    def _has(self, key: str) -> bool:
        if key not in self.finished and self.folder and (self.folder / key).is_dir():
            try:
                self.finished[key] = load_trained(self.folder / key)
            except (NextbarError, OSError):
                return False
        return key in self.finished


def score(trial: Trained, name: str = "loss") -> float:
    return float(trial.state.get(name, math.inf))


def _attempt(train: Callable[[Config], Trained], config: Config) -> Trained:
    try:
        return train(config)
    except DivergedError:
        return Trained(config)
