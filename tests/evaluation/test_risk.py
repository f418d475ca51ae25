import numpy as np
import pytest
from scipy import stats

from nextbar.evaluation import risk


def breaches(count, total):
    return np.arange(total) < count


def shortfall_p(residuals, resamples=1000):
    return risk.shortfall_ps([residuals], resamples).item()


def test_kupiec_matches_jorions_example():
    # Value at Risk, chapter 6: 20 breaches of a 95% VaR in 252 days give 3.91.
    assert risk.kupiec(breaches(20, 252), 0.05) == pytest.approx(3.91, abs=0.005)
    assert risk.kupiec(breaches(0, 250), 0.01) == pytest.approx(-500 * np.log(0.99))


def test_independence_is_the_g_test_of_the_transition_table():
    breached = np.zeros(253, bool)
    breached[10:150:10] = breached[11:71:10] = True
    table = [[218, 14], [14, 6]]
    expected = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    assert risk.independence(breached) == pytest.approx(expected)
    assert expected == pytest.approx(9.53, abs=0.005)


def test_basel_zones():
    zones = [risk.traffic_light(breaches(count, 250)) for count in range(12)]
    assert zones == ["green"] * 5 + ["yellow"] * 5 + ["red"] * 2
    assert risk.traffic_light(breaches(50, 300)) == "green"
    assert risk.traffic_light(breaches(0, 249)) is None


def test_shortfall_matches_a_plain_bootstrap_of_the_t_statistic():
    residuals = 0.8 - np.random.default_rng(0).exponential(size=30)
    draws = np.random.default_rng(1).choice(residuals - residuals.mean(), (20_000, 30))
    statistics = stats.ttest_1samp(draws, 0, axis=1).statistic
    expected = np.mean(statistics <= stats.ttest_1samp(residuals, 0).statistic)
    assert shortfall_p(residuals, 20_000) == pytest.approx(expected, abs=0.005)
    assert np.isnan(shortfall_p(residuals[:4])) and np.isnan(shortfall_p(np.ones(9)))


def test_shortfall_keeps_its_size_on_skewed_residuals_where_a_t_test_does_not():
    samples = 1 - np.random.default_rng(0).exponential(size=(1500, 20))
    ours = np.mean([shortfall_p(sample, 200) < 0.05 for sample in samples])
    student = np.mean(stats.ttest_1samp(samples, 0, axis=1, alternative="less").pvalue < 0.05)
    assert student < 0.025 < ours < 0.065


def test_shortfall_on_very_many_breaches_is_the_t_test():
    residuals = np.random.default_rng(0).normal(size=2001)
    expected = stats.ttest_1samp(residuals, 0, alternative="less").pvalue
    assert shortfall_p(residuals) == pytest.approx(expected)


def test_series_tested_together_get_what_each_gets_alone():
    x = np.random.default_rng(0).normal(size=1200)
    x[299:301] = -3
    tails = {95: risk.Tail(0.05, x < -1.645, x, np.full(1200, -2.0627))}
    chains = np.split(np.arange(1200), [300, 349, 399, 800])
    together = risk.risk_tests_of_each(tails, chains, 1000, 0)
    assert np.isnan(together["kupiec95_p"]).tolist() == [False, True, False, False, False]
    for k, chain in enumerate(chains):
        alone = risk.risk_tests(tails, chain)
        assert {name: together[name][k] for name in alone} == pytest.approx(alone, nan_ok=True)


def test_shortfall_catches_a_fat_tail_behind_a_right_var():
    rng = np.random.default_rng(0)
    var, shortfall = stats.norm.ppf(0.05), np.full(5000, -2.0627)
    fat = rng.standard_t(3, 5000) * var / stats.t.ppf(0.05, 3)
    found = [
        risk.risk_tests({95: risk.Tail(0.05, x < var, x, shortfall)}, np.arange(5000))
        for x in (rng.normal(size=5000), fat)
    ]
    assert found[0]["es95_p"] > 0.05 and found[1]["es95_p"] < 1e-3
    assert found[1]["kupiec95_p"] > 0.05


def test_the_chain_follows_uneven_horizons_and_gaps():
    time, target = np.array([0, 1, 2, 3, 7, 8, 9]), np.array([2, 3, 5, 7, 9, 10, 11])
    assert risk.non_overlapping(time, target).tolist() == [0, 2, 4, 6]


def test_overlapping_horizons_are_not_rejected_too_often():
    rng, time = np.random.default_rng(1), np.arange(2000)
    chain, rejected = risk.non_overlapping(time, time + 10), []
    for _ in range(200):
        x = np.convolve(rng.normal(size=2009), np.full(10, 10**-0.5), "valid")
        tails = {95: risk.Tail(0.05, x < stats.norm.ppf(0.05), x, np.full(2000, -2.0627))}
        rejected.append([p < 0.05 for p in risk.risk_tests(tails, chain).values()])
    assert np.sum(rejected, axis=0).max() <= 18
