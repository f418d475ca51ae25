import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nextbar.data.distribution import Distribution
from nextbar.data.levels import LEVELS, TAILS

LAWS = [stats.t(5, 0.3, 2), stats.t(4), stats.norm(-1, 0.5), stats.nct(6, -0.7)]


def tail_mean(law, level):
    bound = {"ub" if level < 0.5 else "lb": law.ppf(level)}
    return law.expect(lambda x: x, conditional=True, **bound)


def described(law):
    lower, upper = ([tail_mean(law, level)] for level in (0.01, 0.99))
    return Distribution([law.ppf(LEVELS)], lower, upper_shortfall=upper)


@pytest.mark.parametrize("law", LAWS)
def test_figures_match_the_law_that_gave_the_quantiles(law):
    one, size = described(law), law.std()
    assert one.shortfall[0] == pytest.approx([tail_mean(law, t) for t in TAILS], abs=0.01 * size)
    assert one.mean[0] == pytest.approx(law.mean(), abs=0.005 * size)
    assert one.deviation[0] == pytest.approx(size, rel=0.015)
    assert one.p_up[0] == pytest.approx(law.sf(0), abs=0.002)
    assert one.ppf(0.37)[0] == pytest.approx(law.ppf(0.37), abs=0.01 * size)


def test_a_student_t_with_five_degrees_needs_no_shortfall():
    law = LAWS[0]
    one = Distribution([law.ppf(LEVELS)])
    assert one.shortfall[0] == pytest.approx([tail_mean(law, t) for t in TAILS], rel=1e-6)
    assert one.deviation[0] == pytest.approx(law.std(), rel=1e-6)


def test_a_sample_gives_its_own_quantiles_and_tail_means():
    sample = np.random.default_rng(0).standard_t(4, (2, 5000))
    found, ordered = Distribution.of_sample(sample), np.sort(sample)
    assert found.quantiles == pytest.approx(np.quantile(sample, LEVELS, 1, method="hazen").T)
    assert found.tail_mean(0.01) == pytest.approx(ordered[:, :50].mean(axis=1))
    assert found.tail_mean(0.99) == pytest.approx(ordered[:, -50:].mean(axis=1))


@given(st.integers(0, 10**6))
def test_all_figures_of_a_row_agree(seed):
    rng = np.random.default_rng(seed)
    some = Distribution(rng.normal(size=(5, len(LEVELS))), rng.normal(-3, 1, 5))
    level = rng.uniform(0.006, 0.994, 5)
    assert (np.diff(some.knots) >= 0).all()
    assert some.cdf(some.ppf(level)) == pytest.approx(level)
    assert ((some.p_up > 0.5) == (some.median > 0)).all()
    draws = some.ppf(np.tile((np.arange(40_000) + 0.5) / 40_000, (5, 1)))
    assert some.mean == pytest.approx(draws.mean(axis=1), abs=0.01)
    assert some.tail_mean(0.05) == pytest.approx(draws[:, :2000].mean(axis=1), rel=0.01)
    again = Distribution(some.quantiles, some.shortfall, upper_shortfall=some.tail_mean(0.99))
    assert again.knots == pytest.approx(some.knots)
