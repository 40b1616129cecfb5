from itertools import islice

import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lit_ertransfer import Run
from lit_ertransfer.runs.random import integers, permutation, stream_keys, uniform

KEYS = st.integers(-(2**63), 2**63 - 1)


def splitmix64(state, skipped=0):
    state += skipped * 0x9E3779B97F4A7C15
    while True:
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        mixed = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB % 2**64
        yield mixed ^ mixed >> 31


def test_the_reference_gives_splitmix64s_known_outputs():
    assert list(islice(splitmix64(0), 2)) == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


@given(KEYS, st.integers(-(10**12), 10**12), st.integers(1, 40), st.integers(1, 2**31))
def test_draws_are_the_top_bits_of_splitmix64(key, position, count, below):
    expected = list(islice(splitmix64(key, position * count), count))
    block = torch.tensor([key]), torch.tensor([position]), count

    for dtype in (torch.float32, torch.float64):
        assert uniform(*block, dtype)[0].tolist() == [(x >> 40) / 2**24 for x in expected]
    whole = integers(*block, torch.tensor([below]))
    assert whole[0].tolist() == [(x >> 33) * below >> 31 for x in expected]


def test_integers_are_uniform_below_each_runs_own_bound():
    keys = stream_keys([Run("", 0), Run("", 1)], "sampling")
    draws = integers(keys, torch.zeros_like(keys), 20_000, torch.tensor([7, 100]))
    for of_run, bound in zip(draws, (7, 100), strict=True):
        assert len(of_run.bincount()) == bound
        assert stats.chisquare(of_run.bincount()).pvalue > 0.001


def test_a_permutation_has_each_index_once():
    order = permutation(torch.tensor(3), 500).tolist()
    assert sorted(order) == list(range(500)) != order


def test_a_stream_depends_on_seed_role_and_purpose_alone():
    runs = [Run("", seed, role=role) for seed in range(200) for role in ("target", "source")]
    keys = torch.cat([stream_keys(runs, purpose) for purpose in ("resets", "sampling")])
    assert len(keys.unique()) == len(keys)

    other = Run("Acrobot-mod", 0, "buffer", {"dt": 0.1}, {"lr": 0.1})
    assert stream_keys([other], "resets") == keys[0]
