"""What a reader must know before trusting the numbers."""

from collections.abc import Iterable, Iterator

from lit_ertransfer.report.arms import Arm, Pair, direction
from lit_ertransfer.report.runs import Run, grouped
from lit_ertransfer.report.wording import count, seed_list


def find_notes(
    arms: list[Arm], pairs: list[Pair], baseline: str, missing: list[dict[str, str]]
) -> list[str]:
    """One sentence each, the gravest kinds first."""
    return [
        *_missing(missing),
        *_stopped(arms),
        *_diverged(arms),
        *_unsolved(arms),
        *_unpaired(arms, pairs, baseline),
        *_below_floor(arms),
        *_other_copies(arms),
    ]


def _missing(missing: list[dict[str, str]]) -> Iterator[str]:
    groups = grouped(missing, lambda row: tuple(v for name, v in row.items() if name != "seed"))
    for (env, source, agent, variant, cause), rows in groups.items():
        seeds = seed_list(sorted((row["seed"] for row in rows), key=lambda s: (len(s), s)))
        yield f"Missing: {agent} {variant}, {direction(source, env)}, {seeds}. Cause: {cause}"


def _stopped(arms: list[Arm]) -> Iterator[str]:
    if stopped := sum(len(arm.runs) for arm in arms if arm.first.stopped):
        yield (
            f"Stopped early: {count(stopped, 'run')}. They are compared on the evaluation "
            "points that they all reached, and never pooled with those of a whole experiment."
        )


def _diverged(arms: list[Arm]) -> Iterator[str]:
    for arm in arms:
        if seeds := [run.seed for run in arm.runs if run.status == "diverged"]:
            treatment = (
                "The task has no floor, so the means leave out the remaining points."
                if arm.first.floor is None
                else f"The remaining points count as the floor ({arm.first.floor:g})."
            )
            yield f"Diverged: {arm}, {seed_list(seeds)}. {treatment}"


def _unsolved(arms: list[Arm]) -> Iterator[str]:
    runs = [run for arm in arms for run in arm.runs if run.source_solved is False]
    groups = grouped(runs, lambda run: (run.source, run.agent, run.variant == "same_task"))
    for (source, agent, is_same_task), group in groups.items():
        threshold = "data.threshold, which same_task takes" if is_same_task else "source.threshold"
        seeds = seed_list(sorted({run.seed for run in group}))
        yield (
            f"Unsolved source: {source} for {agent}, {seeds}. "
            f"Its best snapshot was used{_shortfall(group)}. "
            f"Raise source.budget or lower {threshold}."
        )


def _shortfall(runs: list[Run]) -> str:
    scores = _span(run.unsolved_score for run in runs)
    thresholds = _span(run.unsolved_threshold for run in runs)
    return f", and scores {scores} against a threshold of {thresholds}" * all((scores, thresholds))


def _span(values: Iterable[float | None]) -> str:
    known = sorted(value for value in values if value is not None)
    return " to ".join(dict.fromkeys(f"{value:.5g}" for value in known[:1] + known[-1:]))


def _unpaired(arms: list[Arm], pairs: list[Pair], baseline: str) -> Iterator[str]:
    variants = {arm.first.variant for arm in arms}
    if baseline not in variants:
        yield f"No area ratio: there are no {baseline!r} runs to compare with."
        return
    if variants == {baseline}:
        yield f"No area ratio: all runs are {baseline!r} runs."
        return
    by_arm = grouped(pairs, lambda pair: pair.arm.first.arm)
    whole = {arm.first.arm: arm for arm in arms}
    compared_baselines = {pair.baseline.first.arm for pair in pairs}
    for key, arm in whole.items():
        if key not in by_arm and key not in compared_baselines:
            partner = "other variant" if arm.first.variant == baseline else f"{baseline} run"
            yield (
                f"Not compared: {arm}, {seed_list(arm.seeds)}. No {partner} has the same seed, "
                "settings and evaluation points."
            )
        for pair in by_arm.get(key, []):
            other = whole[pair.baseline.first.arm]
            for side, lacking in [(arm, other), (other, arm)]:
                if seeds := sorted(set(side.seeds) - set(lacking.seeds)):
                    yield (
                        f"Unpaired: {arm} leaves out {seed_list(seeds)}, "
                        f"for lack of a matching {lacking.first.variant} run."
                    )


def _below_floor(arms: list[Arm]) -> Iterator[str]:
    below = [
        arm for arm in arms if arm.first.floor is not None and (arm.scores < arm.first.floor).any()
    ]
    for (env, floor), group in grouped(below, lambda a: (a.first.env, a.first.floor)).items():
        lowest = min(arm.scores.min() for arm in group)
        yield f"Check the floor: {env} has scores down to {lowest:g}, below its floor of {floor:g}."


def _other_copies(arms: list[Arm]) -> Iterator[str]:
    for arm in arms:
        if seeds := [run.seed for run in arm.runs if run.has_other_copy]:
            yield (
                f"Repeated: {arm}, {seed_list(seeds)}. Several files hold these runs with "
                "different scores; one copy of each counts."
            )
