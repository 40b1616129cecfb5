import pytest
import torch
from torchrl.envs.utils import check_env_specs

from lit_ertransfer import Run, make_env
from lit_ertransfer.envs.tasks import find_task
from lit_ertransfer.envs.tensor.tasks import TASKS
from lit_ertransfer.errors import UserError
from lit_ertransfer.runs.axis import run_state
from lit_ertransfer.runs.compiled import Compiled

VECTOR_TASKS = [name for name, task in TASKS.items() if not task.spaces.is_image]


@pytest.mark.parametrize("name", ["CartPole-v0", "Acrobot-mod", "MountainCar-mod", "Catch-wind"])
@pytest.mark.parametrize(
    ("runs", "copies", "dtype"), [(1, None, torch.float32), (3, 2, torch.float64)]
)
def test_envs_pass_torchrls_check(name, runs, copies, dtype):
    env = make_env([Run(name, seed) for seed in range(runs)], copies=copies, dtype=dtype)
    check_env_specs(env, check_dtype=True)
    assert env.batch_size == ((runs, copies) if copies else (runs,))


@pytest.mark.parametrize("name", VECTOR_TASKS)
def test_every_physics_setting_changes_the_dynamics_of_its_run(name):
    physics = TASKS[name].complete_physics({})
    changed = [
        Run(name, physics={setting: 0.7 * value or True}) for setting, value in physics.items()
    ]
    env = make_env([Run(name), *changed, Run(name)], copies=200, dtype=torch.float64)
    generator = torch.Generator().manual_seed(0)
    for variable in env.state:
        variable.copy_(6 * torch.rand(200, generator=generator) - 3)
    if name.startswith("MountainCar"):
        env.state[1].div_(30)  # or nearly every car would be at its top speed

    outcome = env.move(torch.zeros_like(env.keys))

    seen = torch.cat([outcome.observation, outcome.terminated.unsqueeze(-1)], -1).flatten(1)
    *differences, of_unchanged = (seen[1:] - seen[0]).abs().amax(1)
    assert [setting for setting, by in zip(physics, differences, strict=True) if by < 1e-4] == []
    assert of_unchanged == 0


@pytest.mark.parametrize("name", VECTOR_TASKS)
def test_an_unknown_physics_setting_lists_the_known_ones(name):
    with pytest.raises(UserError, match="Did you mean 'gravity'") as refusal:
        make_env([Run(name, physics={"gravty": 1.0})])
    assert all(setting in str(refusal.value) for setting in TASKS[name].complete_physics({}))


@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf"), "1", True])
def test_impossible_physics_is_refused(value):
    with pytest.raises(UserError, match=r"physics\.length is"):
        make_env([Run("CartPole-v0", physics={"length": value})])


@pytest.mark.parametrize(
    ("name", "setting", "values"),
    [
        ("MountainCar-v0", "goal_position", [0.61, -0.4]),
        ("Catch-v0", "wind", [4.5, -4.5, float("nan")]),
        ("Catch-v0", "paddle_width", [0, 2.5, 10]),
    ],
)
def test_physics_that_does_not_fit_its_task_is_refused(name, setting, values):
    for value in values:
        with pytest.raises(UserError, match=rf"physics\.{setting} is {value}\. Give"):
            make_env([Run(name, physics={setting: value})])


def test_the_changed_mountain_car_can_reach_gymnasiums_threshold():
    env = make_env([Run("MountainCar-mod")], copies=100)
    position, speed = env.reset()["observation"].unbind(-1)
    returns, playing = torch.zeros_like(speed), torch.ones_like(speed, dtype=torch.bool)
    for _ in range(200):
        # Push with the motion. At rest, or when high enough on the left, push downhill.
        right = (speed > 0) | ((speed == 0) & (position < -0.5)) | (position < -0.85)
        outcome = env.move(2 * right.long())
        position, speed = outcome.observation.unbind(-1)
        returns += outcome.reward * playing
        playing &= ~outcome.terminated
    assert returns.mean() > find_task("MountainCar-mod").threshold


@pytest.mark.parametrize("name", ["MountainCar-v0", "Catch-wind"])
def test_a_step_traces_for_any_number_of_runs(name, monkeypatch):
    monkeypatch.setattr("torch._inductor.compile", lambda graph, *_, **__: graph)
    eager, traced = (make_env([Run(name, seed) for seed in range(3)]) for _ in range(2))

    def step(action, env=traced):
        outcome = env.move(action)
        env.restart(outcome.terminated)
        return *outcome, env.observation()

    graph = Compiled(step, run_state(traced))
    for action in torch.randint(3, (12, 3), generator=torch.Generator().manual_seed(0)):
        torch.testing.assert_close(graph(action), step(action, eager), rtol=0, atol=0)


def test_task_names_ignore_case_and_unknown_ones_get_a_suggestion():
    assert find_task(" cartpole-V0").name == "CartPole-v0"
    with pytest.raises(UserError, match="Did you mean 'Acrobot-v1'"):
        find_task("Acrobat-v1")


def test_different_dynamics_cannot_share_a_batch():
    with pytest.raises(UserError, match="Acrobot-v1, CartPole-v0 have different dynamics"):
        make_env([Run("CartPole-v0"), Run("Acrobot-v1")])


def test_each_run_has_its_own_time_limit():
    env = make_env([Run("CartPole-v0"), Run("CartPole-v1")])
    env.episode_steps.fill_(199)
    assert env.move(torch.tensor([0, 0])).truncated.tolist() == [True, False]


def test_a_restart_touches_only_its_runs_and_draws_their_next_start():
    runs = [Run("CartPole-v0", seed) for seed in range(2)]
    env, alone = make_env(runs), make_env(runs[1:])
    first = env.reset()["observation"]
    moved = env.move(torch.tensor([0, 0])).observation

    env.restart(torch.tensor([False, True]))

    starts = [alone.reset()["observation"][0] for _ in range(2)]
    assert first[1].equal(starts[0]) and not starts[0].equal(starts[1])
    assert env.observation().equal(torch.stack([moved[0], starts[1]]))
    assert env.episode_steps.tolist() == [1, 0]


def test_torchrls_set_seed_decides_where_episodes_start():
    env = make_env([Run("CartPole-v0")] * 2)

    def start(seed):
        env.set_seed(seed)
        return env.reset()["observation"]

    assert start(1).equal(start(1))
    assert not start(1).equal(start(5))
    assert not start(1)[0].equal(start(1)[1])


@pytest.mark.parametrize("name", TASKS)
def test_reversed_actions_do_what_their_mirror_images_did(name):
    env = make_env([Run(name), Run(name, physics={"reverse_actions": True}), Run(name)])
    env.reset()
    for _ in range(3):
        seen = env.move(
            torch.tensor([0, env.spaces.actions - 1, env.spaces.actions - 1])
        ).observation
    assert seen[0].equal(seen[1]) and not seen[0].equal(seen[2])
