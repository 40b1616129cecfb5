"""Whether a source fits a target, and which of the target's actions each of its own means."""

from dataclasses import replace

from lit_ertransfer.errors import UserError
from lit_ertransfer.runs.spaces import Spaces


def action_map(source_name: str, source: Spaces, target_name: str, target: Spaces) -> list[int]:
    """The target's index for each source action. Named actions go by name, never by index."""
    if source == target:
        return list(range(source.actions))
    offered = target.action_names
    sees_the_same = replace(source, actions=target.actions, action_names=offered) == target
    if not (sees_the_same and source.action_names and offered):
        raise UserError(
            f"The source {source_name} has {source}, but the target {target_name} has {target}. "
            "Choose tasks with the same spaces."
        )
    if lacking := [name for name in source.action_names if name not in offered]:
        shared = ", ".join(name for name in offered if name in source.action_names)
        raise UserError(
            f"The source {source_name} has actions that the target {target_name} lacks: "
            f"{', '.join(lacking)}. Train the source with source.actions [{shared}]."
        )
    return [offered.index(name) for name in source.action_names]
