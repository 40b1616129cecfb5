import math

import gymnasium
import numpy as np
import pytest
import torch

from lit_ertransfer import Run, make_env

pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")

STATES = 1000
# Wide enough for both endings, the wrapping of angles and the limits on spin.
REACH = {"CartPole": [2.6, 3, 0.25, 3], "Acrobot": [math.pi, math.pi, 4 * math.pi, 9 * math.pi]}
OTHER_CAR = {"force": 0.002, "gravity": 0.003, "max_speed": 0.05, "goal_position": 0.3}
OTHER_CART = {"gravity": 3.7, "masscart": 2, "masspole": 0.3, "force_mag": 7, "tau": 0.03}


def random_steps(env):
    generator = np.random.default_rng(0)
    if type(env).__name__ in REACH:
        states = generator.uniform(-1, 1, (STATES, 4)) * REACH[type(env).__name__]
    else:  # past both ends of the road, and above the top speed
        states = generator.uniform([-1.3, -0.08], [0.75, 0.08], (STATES, 2))
    # Both precisions start from the very same numbers.
    return states.astype(np.float32).astype(float), generator.integers(
        0, env.spaces.actions, STATES
    )


def our_step(name, physics, dtype):
    env = make_env([Run(name, physics=physics)], copies=STATES, dtype=dtype)
    states, actions = random_steps(env)
    env.reset()
    for variable, values in zip(env.state, states.T, strict=True):
        variable.copy_(torch.tensor(values))
    step = env.full_action_spec.zero().set("action", torch.tensor(actions).unsqueeze(0))
    after = env.step(step)["next"][0]
    return states, actions, torch.stack(env.state, -1)[0].numpy(), after


def their_step(reference, states, actions):
    rows = []
    for state, action in zip(states, actions, strict=True):
        reference.reset(seed=0)
        reference.state = state
        observation, reward, terminated, _, _ = reference.step(int(action))
        rows.append((np.array(reference.state), observation, reward, terminated))
    return map(np.array, zip(*rows, strict=True))


def gymnasium_env(name, **attributes):
    reference = gymnasium.make(name).unwrapped
    for attribute, value in attributes.items():
        assert hasattr(reference, attribute)
        setattr(reference, attribute, value)
    return reference


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str)
@pytest.mark.parametrize(
    ("name", "physics", "reference", "attributes"),
    [
        ("CartPole-v0", {}, "CartPole-v0", {}),
        ("CartPole-v1", {}, "CartPole-v1", {}),
        ("CartPole-mod-literal", {}, "CartPole-v0", {"length": 0.8}),
        ("CartPole-mod", {}, "CartPole-v0", {"length": 0.8, "polemass_length": 0.08}),
        (
            "CartPole-v0",
            OTHER_CART,
            "CartPole-v0",
            {**OTHER_CART, "total_mass": 2.3, "polemass_length": 0.15},
        ),
        ("Acrobot-v1", {}, "Acrobot-v1", {}),
        ("Acrobot-mod-literal", {}, "Acrobot-v1", {"LINK_LENGTH_1": 0.8, "LINK_LENGTH_2": 1.2}),
        (
            "Acrobot-v1",
            {"link_mass_1": 1.5, "link_mass_2": 0.7, "torque": 2, "dt": 0.1},
            "Acrobot-v1",
            {"LINK_MASS_1": 1.5, "LINK_MASS_2": 0.7, "AVAIL_TORQUE": [-2.0, 0, 2.0], "dt": 0.1},
        ),
        ("MountainCar-v0", {}, "MountainCar-v0", {}),
        ("MountainCar-mod", {}, "MountainCar-v0", {"gravity": 0.002}),
        ("MountainCar-v0", OTHER_CAR, "MountainCar-v0", OTHER_CAR),
    ],
)
def test_one_step_equals_gymnasiums(name, physics, reference, attributes, dtype):
    states, actions, our_states, ours = our_step(name, physics, dtype)
    reference = gymnasium_env(reference, **attributes)
    their_states, observations, rewards, terminated = their_step(reference, states, actions)

    assert 50 < terminated.sum() < STATES - 50
    np.testing.assert_array_equal(ours["terminated"][:, 0], terminated)
    np.testing.assert_array_equal(ours["done"][:, 0], terminated)
    np.testing.assert_array_equal(ours["reward"][:, 0], rewards)
    if dtype == torch.float64:
        np.testing.assert_allclose(our_states, their_states, rtol=0, atol=1e-9)
        np.testing.assert_allclose(ours["observation"], observations, rtol=2e-7, atol=1e-9)
    else:
        # Near its top speeds, one step of Acrobot magnifies rounding a thousandfold.
        errors = np.abs(ours["observation"].numpy() - observations).max(1)
        assert np.median(errors) < 1e-5
        assert errors.max() < (1e-2 if name.startswith("Acrobot") else 1e-6)


def test_the_consistent_acrobot_equals_gymnasium_with_the_same_links():
    # Gymnasium has one moment of inertia for both links, and its goal ignores their lengths.
    states, actions, our_states, ours = our_step("Acrobot-mod", {"link_moi_1": 1.44}, torch.float64)
    links = {"LINK_LENGTH_1": 0.8, "LINK_COM_POS_1": 0.4, "LINK_COM_POS_2": 0.6, "LINK_MOI": 1.44}
    their_states, *_ = their_step(gymnasium_env("Acrobot-v1", **links), states, actions)

    np.testing.assert_allclose(our_states, their_states, rtol=0, atol=1e-9)
    shoulder, elbow = their_states.T[:2]
    reached = -0.8 * np.cos(shoulder) - 1.2 * np.cos(shoulder + elbow) > 1
    np.testing.assert_array_equal(ours["terminated"][:, 0], reached)
    np.testing.assert_array_equal(ours["reward"][:, 0], reached - 1.0)


def test_the_consistent_acrobot_conserves_the_energy_of_its_own_links():
    """This covers the two different moments of inertia, which Gymnasium cannot express."""
    env = make_env([Run("Acrobot-mod", physics={"dt": 0.005})], copies=20, dtype=torch.float64)
    for variable in env.state:
        variable.uniform_(-2, 2, generator=torch.Generator().manual_seed(0))

    def energy():
        shoulder, elbow, inner_spin, elbow_spin = env.state
        outer, outer_spin = shoulder + elbow, inner_spin + elbow_spin
        across = 0.8 * shoulder.cos() * inner_spin + 0.6 * outer.cos() * outer_spin
        upward = 0.8 * shoulder.sin() * inner_spin + 0.6 * outer.sin() * outer_spin
        moving = (0.4 * inner_spin) ** 2 + across**2 + upward**2
        turning = 0.8**2 * inner_spin**2 + 1.2**2 * outer_spin**2
        heights = -(0.4 + 0.8) * shoulder.cos() - 0.6 * outer.cos()
        return (moving + turning) / 2 + 9.8 * heights

    before = energy()
    for _ in range(50):
        env.move(torch.ones(1, 20, dtype=torch.int64))  # no torque
    torch.testing.assert_close(energy(), before, rtol=0, atol=1e-6)


@pytest.mark.parametrize(("name", "reach"), [("CartPole-v0", 0.05), ("Acrobot-v1", 0.1)])
def test_episodes_start_uniformly_within_gymnasiums_bounds(name, reach):
    env = make_env([Run(name)], copies=STATES, dtype=torch.float64)
    env.reset()
    starts = torch.cat(env.state) / reach

    evenly = torch.linspace(-1, 1, STATES, dtype=torch.float64)
    assert starts.abs().max() <= 1
    assert (starts.sort().values - evenly).abs().max() < 0.12
    assert (starts.corrcoef() - torch.eye(4)).abs().max() < 0.12


def test_the_car_starts_at_rest_within_gymnasiums_bounds():
    env = make_env([Run("MountainCar-v0")], copies=STATES)
    position, speed = env.reset()["observation"][0].T

    assert position.min() >= -0.6 and position.max() <= -0.4
    assert (position.sort().values - torch.linspace(-0.6, -0.4, STATES)).abs().max() < 0.012
    assert not speed.any()


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        *[(f"CartPole-{kind}", "CartPole-v0") for kind in ("v0", "mod", "mod-literal")],
        ("CartPole-v1", "CartPole-v1"),
        *[(f"Acrobot-{kind}", "Acrobot-v1") for kind in ("v1", "mod", "mod-literal")],
        *[(f"MountainCar-{kind}", "MountainCar-v0") for kind in ("v0", "mod")],
    ],
)
def test_the_time_limit_is_gymnasiums_and_is_no_terminal_state(name, reference):
    env = make_env([Run(name)])
    env.reset()
    env.episode_steps.fill_(gymnasium.spec(reference).max_episode_steps - 2)

    outcomes = [env.move(torch.tensor([1])) for _ in range(2)]
    assert [outcome.truncated.item() for outcome in outcomes] == [False, True]
    assert not outcomes[-1].terminated
