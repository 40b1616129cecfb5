"""One run of each algorithm, written the usual way with `nn.Linear` and `torch.optim.Adam`."""

from copy import deepcopy
from dataclasses import dataclass

import torch
from lightning import Callback
from torch import nn
from torch.nn import functional

from lit_ertransfer import DQN
from lit_ertransfer.networks.convolution import PixelConvolution, RunConvolution
from lit_ertransfer.networks.layers import RunLinear

UPDATES = 100
SHADOWED_RUNS = (0, 1)


class GatherDoubleDQN(DQN):
    """Double DQN as a user would write it."""

    def next_value(self, next_observation):
        choice = self.q(next_observation).argmax(-1, keepdim=True)
        return self.q_target(next_observation).gather(-1, choice)


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


class CentredConv2d(nn.Conv2d):
    """Takes 0.9 of each patch's mean off the patch, where ours takes it off the filter."""

    def forward(self, pixels):
        means = nn.functional.avg_pool2d(pixels.mean(1, True), self.kernel_size, self.stride)
        return super().forward(pixels) - 0.9 * means * self.weight.sum((1, 2, 3))[:, None, None]


def plain_convolution(ours, run):
    outputs, size, stride = ours.filters
    kind = CentredConv2d if isinstance(ours, PixelConvolution) else nn.Conv2d
    layer = kind(ours.inputs // size**2, outputs, size, stride, dtype=ours.weight.dtype)
    if isinstance(ours, PixelConvolution):
        weight = ours.weight[run].T.unflatten(1, (-1, size, size))
    else:
        weight = ours.weight[run].T.unflatten(1, (size, size, -1)).movedim(3, 1)
    layer.load_state_dict({"weight": weight, "bias": ours.bias[run]})
    return layer


def plain_copy(network, run):
    layers, dtype = [], network.head.weight.dtype
    for ours in network.modules():
        if isinstance(ours, PixelConvolution):
            layers.append(Apply(lambda pixels: pixels.to(dtype) / 255))
        if isinstance(ours, nn.Flatten):
            layers.append(Apply(lambda maps: maps.movedim(1, 3).flatten(1)))
        elif isinstance(ours, RunConvolution):
            layers += [plain_convolution(ours, run), nn.ReLU()]
        elif isinstance(ours, RunLinear):
            layer = nn.Linear(ours.inputs, ours.outputs, dtype=ours.weight.dtype)
            layer.load_state_dict({"weight": ours.weight[run].T, "bias": ours.bias[run]})
            layers += [layer, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


class PlainLearner:
    def __init__(self, agent, run):
        self.kind = type(agent).__name__.removeprefix("Gather")
        self.settings = {**agent.settings, **agent.runs[run].settings}
        self.networks = nn.ModuleDict({"q": plain_copy(agent.q, run)})
        if self.kind.startswith("DQV"):
            self.networks["v"] = plain_copy(agent.v, run)
        if self.kind == "DQV2":
            self.networks["v"] = nn.Sequential(*self.networks.q[:-1], self.networks.v[-1])
        self.optimizer = torch.optim.Adam(self.networks.parameters(), lr=self.settings["lr"])
        self.sync()

    def sync(self):
        self.target = deepcopy(self.networks["v" if "v" in self.networks else "q"])

    def update(self, batch):
        state, after, rows = batch["observation"], batch["next"], range(len(batch))
        with torch.no_grad():
            values = self.target(after["observation"])
            picker = self.networks.q(after["observation"]) if self.kind == "DoubleDQN" else values
            bootstrap = self.settings["gamma"] * values[rows, picker.argmax(1)]
            target = after["reward"][:, 0] + bootstrap.masked_fill(after["terminated"][:, 0], 0)

        penalty = {"mse": functional.mse_loss, "huber": functional.smooth_l1_loss}
        loss_of = penalty[self.settings["loss"]]
        loss = loss_of(self.networks.q(state)[rows, batch["action"]], target)
        if self.kind == "DQV":
            loss = loss + loss_of(self.networks.v(state)[:, 0], target)
        if self.kind == "DQV2":
            features = self.networks.q[:-1](state).detach()
            loss = loss + loss_of(self.networks.v[-1](features)[:, 0], target)

        self.optimizer.zero_grad()
        loss.backward()
        if self.settings["clip_value"]:
            nn.utils.clip_grad_value_(self.networks.parameters(), self.settings["clip_value"])
        if self.settings["clip_norm"]:
            nn.utils.clip_grad_norm_(self.networks.parameters(), self.settings["clip_norm"])
        self.optimizer.step()


@dataclass
class Update:
    step: int
    learns: torch.Tensor
    packed: torch.Tensor


class Shadow(Callback):
    """Notes the first minibatches of a fit, so that plain learners can take the same ones."""

    def on_train_start(self, trainer, pl_module):
        self.agent, self.data = pl_module, trainer.datamodule
        self.learners = [PlainLearner(self.agent, run) for run in SHADOWED_RUNS]
        self.updates = []
        play = self.data.stream.play
        self.data.stream.play = lambda steps: self.noting(play(steps))

    def noting(self, minibatches):
        for learns, packed in minibatches:
            yield learns, packed
            if len(self.updates) < UPDATES:
                self.updates.append(Update(int(self.agent.clock.steps[0]), learns, packed))
                if len(self.updates) == UPDATES:
                    self.reached = deepcopy(self.agent.online_networks())

    def largest_difference(self):
        return max(self.difference(run) for run in SHADOWED_RUNS)

    def difference(self, run):
        learner, syncs = self.learners[run], 0
        every, unit = learner.settings["target_sync"].split()
        endings = self.data.stream.episodes.table().query(f"run == {run}")["step"].to_numpy()
        for update in self.updates:
            # A sync follows the updates of its step.
            past = update.step - 1 if unit == "steps" else (endings < update.step).sum()
            if past // int(every) > syncs:
                learner.sync()
                syncs = past // int(every)
            if update.learns[run]:
                learner.update(self.data.buffer.storage.unpack(update.packed[run]).to_tensordict())
        assert syncs > 0
        return max(
            (ours - theirs).abs().max().item()
            for name, network in self.reached.items()
            for ours, theirs in zip(
                plain_copy(network, run).parameters(),
                learner.networks[name].parameters(),
                strict=True,
            )
        )
