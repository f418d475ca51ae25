import numpy as np
import pytest
from arch import arch_model
from arch.univariate import StudentsT
from scipy import stats

from nextbar.data.levels import LEVELS
from nextbar.models import garch
from nextbar.models.common.dataset import Dataset
from tests.synthetic import closes, market, normalised, walk


@pytest.mark.parametrize("horizon", [1, 5])
def test_forecasts_match_archs_own(horizon):
    panel = normalised(market(1500), horizon)[1]
    data = Dataset.of(panel, np.empty((1500, 0), np.float32), ())
    rows = data.rows("test")
    prediction = garch.load(garch.fit(data.known(), garch.Settings())).predict(data, rows)

    percent = 100 * panel["ret"].to_numpy()[1:]
    model = arch_model(percent, p=1, o=1, q=1, dist="t")
    result = model.fit(last_obs=int(data.rows("train")[-1]), disp="off")
    variance = result.forecast(horizon=horizon, start=rows[0] - 1).variance.to_numpy()[: len(rows)]
    mean, nu = horizon * result.params["mu"], result.params["nu"]
    deviation = np.sqrt(variance.sum(axis=1))
    expected = mean + np.outer(deviation, StudentsT().ppf(np.array(LEVELS), [nu]))
    to_percent = 100 * panel["scale"].to_numpy()[rows, None]
    np.testing.assert_allclose(prediction.distribution.quantiles * to_percent, expected, atol=2e-3)

    law = stats.t(nu, mean, deviation[0] * np.sqrt((nu - 2) / nu))
    shortfall = law.expect(ub=law.ppf(0.05), conditional=True)
    assert prediction.distribution.shortfall[0, 1] * to_percent[0, 0] == pytest.approx(
        shortfall, rel=1e-3
    )
    assert prediction.distribution.p_up[0] == pytest.approx(law.sf(0), abs=1e-3)


def test_the_variance_does_not_decay_to_nothing_after_a_short_fit():
    for seed in range(30):
        data = Dataset.of(
            normalised(closes(walk(500, seed)))[1], np.empty((500, 0), np.float32), ()
        )
        predictor = garch.load(garch.fit(data.known(), garch.Settings()))
        rows = data.rows("test")
        upper = predictor.predict(data, rows).distribution.quantiles[:, LEVELS.index(0.95)]
        assert np.median(upper * data.bars["scale"].to_numpy()[rows]) == pytest.approx(
            0.01645, rel=0.3
        )
