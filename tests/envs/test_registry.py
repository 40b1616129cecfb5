import re
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from lit_ertransfer.envs.tasks import find_task
from lit_ertransfer.envs.tensor.tasks import TASKS
from lit_ertransfer.errors import UserError

pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")
ORANGE, BLUE = (230, 159, 0), (0, 114, 178)


def make(name, **options):
    return gymnasium.make(f"lit_ertransfer.envs.gym.registry:lit_ertransfer/{name}", **options)


def first_picture(name, **physics):
    env = make(name, render_mode="rgb_array", **physics)
    env.reset(seed=0)
    return env.render()


def height(picture, colour):
    return (picture == colour).all(-1).any(1).sum()


@pytest.mark.parametrize("name", TASKS)
def test_every_task_passes_gymnasiums_check_and_states_its_scale(name):
    env, task = make(name, render_mode="rgb_array"), find_task(name)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*(out of date|infinity)")
        check_env(env.unwrapped)
    stated = env.spec.max_episode_steps, env.spec.reward_threshold, env.metadata["floor"]
    assert stated == (task.time_limit, task.threshold, task.floor)


@pytest.mark.parametrize(
    ("name", "physics"),
    [("CartPole-v1", {"force_mag": 7}), ("Acrobot-v1", {"dt": 0.1}), ("MountainCar-v0", {})],
)
def test_an_episode_equals_gymnasiums(name, physics):
    ours, theirs = make(name, **physics), gymnasium.make(name)
    vars(theirs.unwrapped).update(physics)
    ours.reset(seed=0)
    theirs.reset(seed=0)
    theirs.unwrapped.state = np.array([part.item() for part in ours.unwrapped.tensor_env.state])

    for action in np.random.default_rng(0).integers(ours.action_space.n, size=200):
        (seen, *rest), (expected, *expected_rest) = ours.step(action), theirs.step(action)
        np.testing.assert_allclose(seen, expected, atol=1e-6)
        assert rest == expected_rest
        if rest[1]:
            break
    assert name == "CartPole-v1" or ours.observation_space == theirs.observation_space


def test_a_seed_decides_every_later_start():
    env = make("CartPole-mod")

    def starts(seed):
        return [env.reset(seed=given)[0].tobytes() for given in (seed, None, None)]

    assert starts(1) == starts(1)
    assert len({*starts(1), *starts(2)}) == 6


def test_the_time_limit_can_be_raised():
    env = make("MountainCar-mod", max_episode_steps=210)
    env.reset(seed=0)
    assert [env.step(1)[3] for _ in range(210)] == [False] * 209 + [True]


def test_bad_input_is_refused():
    with pytest.raises(UserError, match="Did you mean 'length'"):
        make("CartPole-v1", lenght=1)
    with pytest.raises(UserError, match=r"physics\.length is -1"):
        make("CartPole-v1", length=np.float32(-1))
    with pytest.raises(UserError, match="render_mode 'ansi'"):
        make("CartPole-v1", render_mode="ansi")
    with pytest.raises(UserError, match=r"The action is 2\. Give one from Discrete\(2\)"):
        make("CartPole-v1").unwrapped.step(2)


@pytest.mark.parametrize(
    ("usual", "changed", "colour", "ratio"),
    [
        ("CartPole-v1", "CartPole-mod", ORANGE, 1.6),
        ("Acrobot-v1", "Acrobot-mod", BLUE, 0.8),
        ("Acrobot-v1", "Acrobot-mod", ORANGE, 1.2),
    ],
)
def test_pictures_show_lengths_to_scale(usual, changed, colour, ratio):
    before, after = (height(first_picture(name), colour) for name in (usual, changed))
    assert after / before == pytest.approx(ratio, rel=0.05)


def test_each_named_variant_looks_different():
    names = [name for name in TASKS if name.startswith(("Catch", "MountainCar"))]
    assert len({first_picture(name).tobytes() for name in names}) == len(names)


def test_the_example_on_the_tasks_page_runs(root):
    page = (root / "docs" / "tasks.md").read_text(encoding="utf-8")
    (example,), names = re.findall(r"```python\n(.*?)```", page, re.S), {}
    exec(example, names)
    assert names["picture"].shape == (400, 400, 3)
