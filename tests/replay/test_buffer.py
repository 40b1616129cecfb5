from collections import deque
from itertools import count

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from tensordict import TensorDict
from torchrl.data import TensorDictReplayBuffer

from lit_ertransfer import Run
from lit_ertransfer.errors import UserError
from lit_ertransfer.replay.buffer import RunReplayBuffer
from lit_ertransfer.replay.transitions import Transitions
from lit_ertransfer.runs.spaces import Spaces

RUNS = 3


def new_buffer(capacity, batch_size=8):
    runs = [Run("", seed) for seed in range(RUNS)]
    return RunReplayBuffer(runs, Spaces((2,), 3), capacity, batch_size)


def numbered(numbers):
    """Transitions in which every field tells the transition's number."""
    number = torch.as_tensor(numbers, dtype=torch.int64)
    column = number.unsqueeze(-1)
    after = {
        "observation": column + torch.tensor([0.5, 0.75]),
        "reward": -column.float(),
        "terminated": column % 2 == 0,
        "truncated": column % 3 == 0,
        "done": (column % 2 == 0) | (column % 3 == 0),
    }
    before = {"observation": column + torch.tensor([0, 0.25]), "action": number % 3}
    return TensorDict({**before, "origin": number % 5 // 4, "next": after}, number.shape)


def numbers_in(data):
    number = data["observation"][..., 0].long()
    assert (data.exclude("index") == numbered(number)).all()
    return number.tolist()


OPERATIONS = st.tuples(
    st.sampled_from(["extend", "add", "append", "fill one", "reload", "empty"]),
    st.integers(1, 12),
    st.integers(0, RUNS - 1),
)


@settings(max_examples=60)
@given(st.integers(1, 9), st.lists(OPERATIONS, max_size=8))
def test_each_run_holds_what_a_deque_would(capacity, operations):
    buffer, counter = new_buffer(capacity), count()
    queues = [deque(maxlen=capacity) for _ in range(RUNS)]

    def fresh(runs, length):
        numbers = [[next(counter) for _ in range(length)] for _ in runs]
        for run, of_run in zip(runs, numbers, strict=True):
            queues[run].extend(of_run)
        return numbered(numbers)

    for operation, length, run in operations:
        if operation == "extend":
            buffer.extend(fresh(range(RUNS), length))
        elif operation == "add":
            buffer.add(fresh(range(RUNS), 1)[:, 0])
        elif operation == "append":
            buffer.storage.append(Transitions.from_tensordict(fresh(range(RUNS), 1)[:, 0]))
        elif operation == "fill one":
            buffer.storage.append_many(run, Transitions.from_tensordict(fresh([run], length)[0]))
        elif operation == "reload":
            saved, buffer = buffer.state_dict(), new_buffer(capacity)
            buffer.load_state_dict(saved)
        else:
            buffer.empty()
            queues = [deque(maxlen=capacity) for _ in range(RUNS)]

        assert len(buffer) == sum(map(len, queues))
        for at, queue in enumerate(queues):
            assert sorted(numbers_in(buffer[at])) == list(queue)
        if all(queues):
            for drawn, queue in zip(numbers_in(buffer.sample()), queues, strict=True):
                assert len(drawn) == 8 and set(drawn) <= set(queue)


@pytest.fixture
def uneven():
    """The first run holds 0 to 5, the others 10 to 12 and 20 to 22."""
    buffer = new_buffer(10)
    buffer.extend(numbered([[0, 1, 2], [10, 11, 12], [20, 21, 22]]))
    buffer.storage.append_many(0, Transitions.from_tensordict(numbered([3, 4, 5])))
    return buffer


def test_indexing_is_by_run_then_slot_or_by_key(uneven):
    assert isinstance(uneven, TensorDictReplayBuffer)
    assert numbers_in(uneven[0, 4]) == 4
    assert numbers_in(uneven[0, -1]) == 5
    assert numbers_in(uneven[0, 2:]) == [2, 3, 4, 5]
    assert numbers_in(uneven[:, -1]) == [2, 12, 22]
    assert numbers_in(uneven[torch.tensor([0, 2]), torch.tensor([5, 1])]) == [5, 21]
    assert uneven["action"].tolist() == [[0, 1, 2], [1, 2, 0], [2, 0, 1]]
    assert uneven["next", "reward"][1].flatten().tolist() == [-10, -11, -12]


@pytest.mark.parametrize(
    "index", [3, (1, 3), (torch.tensor([0, 1]), torch.tensor([4, 4])), (slice(None), 3)], ids=str
)
def test_unfilled_slots_cannot_be_read(uneven, index):
    with pytest.raises(IndexError):
        uneven[index]


def test_writing_by_index_or_key_reaches_the_storage(uneven):
    uneven[0, -1] = numbered(77)
    uneven[1] = numbered([30, 31, 32])
    assert numbers_in(uneven[0])[-1] == 77 and numbers_in(uneven[1]) == [30, 31, 32]

    uneven["next", "reward"] = torch.ones(3, 3, 1)
    uneven.set_at_(("next", "reward"), torch.tensor([5.0]), (2, 0))
    uneven.update_({"action": torch.zeros(3, 3, dtype=torch.int64)})
    assert uneven[2]["next", "reward"].flatten().tolist() == [5, 1, 1]
    assert not uneven["action"].any()


def test_samples_are_uniform_and_say_where_they_came_from(uneven):
    sample = uneven.sample(3000)
    for drawn in numbers_in(sample):
        assert stats.chisquare(torch.tensor(drawn).unique(return_counts=True)[1]).pvalue > 0.001
    assert numbers_in(uneven[sample["index"].unbind(-1)]) == numbers_in(sample)


def test_training_draws_what_sample_gives_and_only_learners_use_up_draws(uneven):
    twin = new_buffer(10)
    twin.load_state_dict(uneven.state_dict())
    first, second = (numbers_in(twin.sample()) for _ in range(2))

    def draw(*learns):
        return numbers_in(uneven.storage.unpack(*uneven.draw(torch.tensor(learns))).to_tensordict())

    assert draw(True, False, True) == first != second
    assert draw(True, True, True) == [second[0], first[1], second[2]]


def test_a_time_limit_is_told_from_done_when_truncated_is_missing():
    buffer = new_buffer(5)
    buffer.extend(numbered([[1, 2, 3]] * RUNS).exclude(("next", "truncated"), "origin"))
    assert buffer[0]["next", "truncated"].flatten().tolist() == [False, False, True]


def test_data_without_a_run_axis_is_refused():
    with pytest.raises(ValueError, match=r"shaped \[3, time\], not \[3\]"):
        new_buffer(5).extend(numbered([1, 2, 3]))


@pytest.mark.parametrize("capacity", [3, 5])
def test_a_state_that_would_lose_or_invent_rows_is_refused(capacity):
    buffer = new_buffer(4)
    buffer.extend(numbered([list(range(6))] * RUNS))
    with pytest.raises(UserError, match="another capacity"):
        new_buffer(capacity).load_state_dict(buffer.state_dict())


def test_torchrls_pickling_loader_is_switched_off(tmp_path):
    with pytest.raises(NotImplementedError, match="load_state_dict"):
        new_buffer(4).loads(tmp_path)
