from unittest.mock import patch

import pytest
import torch
from torch._inductor import config

from lit_ertransfer.runs import codegen
from lit_ertransfer.runs.compiled import Compiled


@pytest.fixture
def generate(tmp_path, monkeypatch):
    """Counts the times that Inductor is asked, with our own entries in an empty folder."""
    place = codegen._place_in_cache

    def emptied(*arguments):
        path = place(*arguments)
        return path and tmp_path / path.name

    monkeypatch.setattr(codegen, "_place_in_cache", emptied)
    with patch.object(codegen, "_generate", wraps=codegen._generate) as counted:
        yield counted


def twice_added(weights=(1.0, 2.0), offset=0.5, shape=(3, 2), dtype=torch.float32):
    total = torch.zeros(shape, dtype=dtype)
    step = Compiled(lambda ones: (total.add_(ones * ones.new_tensor(weights) + offset),), [total])
    for _ in range(2):
        step(torch.ones_like(total))
    return total.flatten()[-2:].tolist()


def test_a_step_seen_before_is_not_traced_again_and_has_its_own_constants(generate):
    assert twice_added() == [3, 5]
    assert twice_added(weights=(10.0, 20.0), shape=(5, 2)) == [21, 41]
    assert generate.call_count == 1


def test_a_step_that_differs_gets_its_own_code(generate):
    assert twice_added() == [3, 5]
    assert twice_added(offset=1.5) == [5, 7]
    assert twice_added(shape=(3, 4, 2)) == [3, 5]
    assert twice_added(dtype=torch.float64) == [3, 5]
    assert generate.call_count == 4


def test_inductors_switch_for_its_cache_turns_ours_off_too(generate, tmp_path):
    with config.patch(fx_graph_cache=False):
        assert twice_added() == [3, 5]
    assert not list(tmp_path.glob("*.py"))
