"""Finding the moment at which a source has solved its task."""

from typing import Any

import torch
from torch import Tensor

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.envs.tasks import task_of
from lit_ertransfer.training.evaluation import Evaluate
from lit_ertransfer.training.player import Snapshots

SCREENING_EPISODES = 10
CRITERION_EPISODES = 100


class ScreenSources(Evaluate):
    """Stops each run at its first snapshot that averages the threshold over 100 new episodes.

    Only snapshots that reach it over 10 episodes get that test. Until one passes, `best` holds
    the run's highest-scoring snapshot. With no threshold, a run trains for its whole budget.
    """

    def __init__(self, every: str, at_once: bool = False) -> None:
        """With `at_once`, no snapshot waits in the queue while its run trains on."""
        super().__init__(every, SCREENING_EPISODES)
        self.at_once = at_once
        self.best: dict[int, dict[str, Any]] = {}

    def on_train_batch_end(self, *arguments: Any) -> None:  # type: ignore[override]
        if self.at_once:
            self._play_queue()
        super().on_train_batch_end(*arguments)

    def _snapshot(self, rows: Tensor) -> None:
        super()._snapshot(rows)
        if self.at_once:
            self.data.stream.end_stretch()

    def kept(self, agent: Agent) -> list[Tensor]:
        return list(_online_state(agent).values())

    def scored(self, snapshots: Snapshots, scores: Tensor) -> None:
        super().scored(snapshots, scores)
        halted = self.data.stream.halted
        for row, (run, score) in enumerate(
            zip(snapshots.runs.tolist(), scores.tolist(), strict=True)
        ):
            if halted[run]:
                continue
            snapshot = snapshots.take(snapshots.runs.new_tensor([row]))
            threshold = self._threshold(run)
            if threshold is not None and score >= threshold:
                score = self._long_score(snapshot)
                halted[run] = score >= threshold
            # Of equals, the later one has learned more.
            if run not in self.best or score >= self.best[run]["score"]:
                self.best[run] = {"score": score, "snapshot": list(snapshot)}
        self.latest.update({run: best["score"] for run, best in self.best.items() if halted[run]})

    def outcome(self, run: int) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """What the manifest says of a run, and its chosen weights."""
        runs, elapsed, weights = self.best[run]["snapshot"]
        snapshot = Snapshots(runs, elapsed, weights).to(self.data.device)
        solved, threshold = bool(self.data.stream.halted[run]), self._threshold(run)
        # A source that never succeeded cost all of its training, wherever its best point was.
        steps, episodes = (elapsed[0] if solved else self.agent.clock.elapsed[run]).tolist()
        facts = {
            "solved": None if threshold is None else solved,
            "score": self.best[run]["score"] if solved else self._long_score(snapshot),
            "threshold": threshold,
            "cost": {"steps": steps, "episodes": episodes},
        }
        names = _online_state(self.agent)
        return facts, {name: layer[0] for name, layer in zip(names, weights, strict=True)}

    def _threshold(self, run: int) -> float | None:
        return task_of(self.data.runs[run]).threshold

    def _long_score(self, snapshot: Snapshots) -> float:
        """Over new episodes: few, if there is no threshold to test it against."""
        is_tested = self._threshold(int(snapshot.runs)) is not None
        repeats = torch.arange(CRITERION_EPISODES // self.episodes if is_tested else 1).to(
            snapshot.runs
        )
        # Negative draws never meet the screening's.
        draws = -1 - (snapshot.elapsed[0, 0] * len(repeats) + repeats)
        return float(self.player.scores(snapshot.take(torch.zeros_like(repeats)), draws).mean())

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.best = state_dict["best"]


def _online_state(agent: Agent) -> dict[str, Tensor]:
    networks = {"q": agent.q, **agent.online_networks()}
    return {
        f"{prefix}.{name}": tensor
        for prefix, network in networks.items()
        for name, tensor in (*network.named_parameters(), *network.named_buffers())
    }
