import pytest
import torch
from torchrl.envs.utils import check_env_specs

from lit_ertransfer import Run, make_env
from lit_ertransfer.envs.tasks import find_task
from lit_ertransfer.envs.tensor.tasks import TASKS
from lit_ertransfer.errors import UserError


@pytest.mark.parametrize("name", ["CartPole-v0", "Acrobot-mod"])
@pytest.mark.parametrize(
    ("runs", "copies", "dtype"), [(1, None, torch.float32), (3, 2, torch.float64)]
)
def test_envs_pass_torchrls_check(name, runs, copies, dtype):
    env = make_env([Run(name, seed) for seed in range(runs)], copies=copies, dtype=dtype)
    check_env_specs(env, check_dtype=True)
    assert env.batch_size == ((runs, copies) if copies else (runs,))


@pytest.mark.parametrize("name", TASKS)
def test_every_physics_setting_changes_the_dynamics_of_its_run(name):
    physics = TASKS[name].complete_physics({})
    changed = [Run(name, physics={setting: 1.3 * value}) for setting, value in physics.items()]
    env = make_env([Run(name), *changed, Run(name)], copies=200, dtype=torch.float64)
    generator = torch.Generator().manual_seed(0)
    for variable in env.state:
        variable.copy_(6 * torch.rand(200, generator=generator) - 3)

    outcome = env.move(torch.zeros_like(env.keys))

    seen = torch.cat([outcome.observation, outcome.terminated.unsqueeze(-1)], -1).flatten(1)
    *differences, of_unchanged = (seen[1:] - seen[0]).abs().amax(1)
    assert [setting for setting, by in zip(physics, differences, strict=True) if by < 1e-4] == []
    assert of_unchanged == 0


@pytest.mark.parametrize("name", TASKS)
def test_an_unknown_physics_setting_lists_the_known_ones(name):
    with pytest.raises(UserError, match="Did you mean 'gravity'") as refusal:
        make_env([Run(name, physics={"gravty": 1.0})])
    assert all(setting in str(refusal.value) for setting in TASKS[name].complete_physics({}))


@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf"), "1", True])
def test_impossible_physics_is_refused(value):
    with pytest.raises(UserError, match=r"physics\.length is"):
        make_env([Run("CartPole-v0", physics={"length": value})])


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
