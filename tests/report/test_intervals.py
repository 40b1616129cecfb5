import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats

from lit_ertransfer.report import intervals

paired_areas = st.lists(
    st.tuples(st.integers(0, 200), st.integers(80, 200)), min_size=3, max_size=12
).map(lambda pairs: np.array(pairs, dtype=float).T)


def test_a_constant_baseline_gives_the_t_interval():
    # Differences 2, 4, 6 have a standard error of 2 / sqrt(3), and t(2) is 4.3027.
    estimate = intervals.area_ratio(np.array([12.0, 14, 16]), np.array([10.0, 10, 10]))
    assert tuple(estimate) == pytest.approx((0.4, 0.4 - 0.49683, 0.4 + 0.49683), abs=1e-5)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(paired_areas)
def test_a_t_test_is_on_the_edge_at_both_ends(areas):
    transfer, baseline = areas
    ratio, low, high = intervals.area_ratio(transfer, baseline)
    assume(np.isfinite(low) and high - low > 1e-6)
    assert low < ratio < high
    for end in (low, high):
        assert stats.ttest_rel(transfer, (1 + end) * baseline).pvalue == pytest.approx(0.05)
    assert (intervals.p_value(transfer - baseline) < 0.05) == (low > 0 or high < 0)


@pytest.mark.parametrize("seeds", [5, 30])
def test_simulated_coverage_is_95_percent(seeds):
    covariance = [[900, 300], [300, 484]]
    draws = np.random.default_rng(0).multivariate_normal([130, 100], covariance, (20_000, seeds))
    _, low, high = intervals.area_ratio(draws[..., 0], draws[..., 1])
    assert np.mean((low <= 0.3) & (high >= 0.3)) == pytest.approx(0.95, abs=0.005)


def test_p_value_equals_scipy():
    differences = np.array([1.0, 4, -2, 7, 3])
    assert intervals.p_value(differences) == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)


def test_holm_is_monotone_and_skips_absent_tests():
    adjusted = intervals.holm(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
    np.testing.assert_allclose(adjusted, [0.09, np.nan, 0.04, 0.09, 0.9])


@pytest.mark.parametrize(("effect", "tests"), [(0.5, 1), (0.8, 36)])
def test_the_seeds_needed_give_80_percent_power(effect, tests):
    seeds = int(intervals.seeds_needed(effect, tests))
    draws = np.random.default_rng(0).normal(effect, 1, (5000, seeds))
    power = np.mean(stats.ttest_1samp(draws, 0, axis=1).pvalue < 0.05 / tests)
    assert 0.78 < power < 0.85
