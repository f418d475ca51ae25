"""What the models save by how they are trained and searched."""

import time

import numpy as np

from benchmarks.timing import fastest, speedup
from tests.synthetic import dataset

INPUTS = 30
# Losses on the same held-out rows count as the same within this share.
SAME_LOSS = 0.03


def signal(count):
    """Correlated inputs, of which the first sets the target's mean."""
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((count, 1)) + 0.5 * rng.standard_normal((count, INPUTS))
    return dataset(inputs, 0.5 * inputs[:, 0] + rng.standard_normal(count))


def same_loss(ours, peer):
    if abs(ours / peer - 1) > SAME_LOSS:
        raise AssertionError(f"the two sides end at different losses: {ours} and {peer}")
    return {"ours_loss": ours, "peer_loss": peer}


def tcn():
    """A loss at every bar of a sequence against one a window, at 512 targets a step."""
    from nextbar.models.hyperflow.model import fit_replicas
    from nextbar.models.hyperflow.settings import Settings

    data, losses = signal(20_000).known(), {}

    def side(sequence):
        settings = Settings(members=["tcn"], sequence=sequence, epochs=4, batch_size=512)
        return lambda: losses.update({sequence: fit_replicas(data, settings).state["loss"]})

    default = Settings().sequence
    ours, peer = fastest(side(default), side(1), repeats=2)
    return speedup(ours, peer, 5, **same_loss(losses[default], losses[1]))


def spgo():
    """The default fine-tuning, hidden activations included, against a forward pass a candidate."""
    import torch
    from threadpoolctl import threadpool_limits

    from nextbar.models.msnet import model, search
    from nextbar.models.msnet.settings import Search, Settings
    from nextbar.models.nn.point import apply
    from nextbar.search.spgo import spgo as minimise

    torch.manual_seed(0)
    data, sizes, budget = signal(8000), Settings(), Search()
    network, rows = model.build(INPUTS, sizes).eval(), data.rows("train")[-4000:]
    start = torch.cat([network.head.weight[0], network.head.bias]).detach().double().numpy()
    found, timed, errors = [], 10, []

    def ours():
        error = search.head_error(
            apply(network.encode, sizes.window, data, rows), data.target[rows]
        )
        options = {"start": start, "sigma": budget.sigma, "evaluations": budget.evaluations}
        found.append(
            minimise(error, start - budget.radius, start + budget.radius, seed=0, **options)
        )

    def peer():
        for _ in range(timed):
            head = torch.tensor(found[-1].position, dtype=torch.float32)
            network.head.load_state_dict({"weight": head[None, :-1], "bias": head[-1:]})
            errors.append(
                np.abs(apply(network, sizes.window, data, rows) - data.target[rows]).mean()
            )

    with threadpool_limits(1):
        ours_s, some_s = fastest(ours, peer, repeats=3)
    np.testing.assert_allclose(errors[-1], found[-1].value, rtol=1e-4)
    return speedup(ours_s, some_s * budget.evaluations / timed, 1000, passes_timed=timed)


def mopso():
    """The default search on every core, workers' start included, against a plain serial one."""
    from joblib.externals.loky import get_reusable_executor

    from benchmarks.plain import PlainFateNet, plain_fit, plain_predict
    from nextbar.models.fate_net import model
    from nextbar.models.fate_net.search import price_errors
    from nextbar.models.fate_net.settings import Search, Settings
    from nextbar.models.registry import search_model
    from nextbar.search.mopso import mopso as minimise

    data, budget = signal(10_000).known(), Search()
    settings, rows = Settings(epochs=budget.epochs), data.rows("validation")
    base = model.fit(data, settings)
    get_reusable_executor().shutdown()
    began = time.perf_counter()
    front = search_model("fate_net", data, base, budget).tables["pareto"]
    ours_s = time.perf_counter() - began

    def fit(position):
        sizes = budget.space.configuration(position)
        rate = sizes.pop("learning_rate")
        return plain_fit(PlainFateNet(INPUTS, **sizes), data, settings.window, budget.epochs, rate)

    def objective(positions):
        points = (plain_predict(fit(x), data, settings.window, rows) for x in positions)
        return np.array([list(price_errors(data, rows, point).values()) for point in points])

    began = time.perf_counter()
    swarm = budget.model_dump(include={"particles", "iterations", "seed"})
    plain = minimise(
        objective, *budget.space.bounds, start=budget.space.encode(base.settings), **swarm
    )
    fit(plain.positions[plain.choice])
    peer_s = time.perf_counter() - began
    best = front["rmse_ratio"].min(), plain.objectives[:, 1].min()
    return speedup(ours_s, peer_s, 4, **same_loss(*best))


BENCHMARKS = {"tcn": tcn, "spgo": spgo, "mopso": mopso}
