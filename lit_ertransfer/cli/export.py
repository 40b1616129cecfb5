"""`export`: transitions or a Q-network, for other tools."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from lit_ertransfer.checks import given_path
from lit_ertransfer.cli.arguments import CommandParser
from lit_ertransfer.cli.choosing import add_choice, add_config, vouched_by, wanted_columns
from lit_ertransfer.errors import UserError
from lit_ertransfer.exchange.choice import choose_agent, choose_source
from lit_ertransfer.exchange.experience import (
    Experience,
    named_dataset,
    replay_buffers,
    why_no_buffer,
)
from lit_ertransfer.exchange.minari_datasets import FOLDER_NAME, write_minari
from lit_ertransfer.exchange.npz import write_npz
from lit_ertransfer.exchange.output import new_path, show
from lit_ertransfer.exchange.plain_network import SUFFIXES, as_code, plain_network, write_network
from lit_ertransfer.exchange.trust import trusted_policy

_OUTS = (
    "FILE.npz or a Minari folder NAME-v0 for transitions, "
    "or FILE.pt or FILE.safetensors for the Q-network"
)


def main(arguments: Sequence[str]) -> int:
    parser = CommandParser("export", "Write transitions or a Q-network for other tools.")
    add_choice(parser)
    add_config(parser)
    parser.add_argument("--out", required=True, help=_OUTS)
    parser.add_argument("--dataset", help="a source's, such as greedy (default: its largest)")
    given = parser.read(arguments)
    path, out = given_path("PATH", given.path), new_path("--out", given.out)
    if out.suffix.lower() in SUFFIXES:
        _export_network(path, out, given)
    elif out.suffix.lower() == ".npz" or FOLDER_NAME.fullmatch(out.name):
        _export_transitions(path, out, given)
    else:
        raise UserError(f"--out is {out}. Give {_OUTS}.")
    return 0


def _export_network(path: Path, out: Path, given: argparse.Namespace) -> None:
    if given.dataset is not None:
        raise UserError(f"--dataset picks transitions, and {out} is for a network. Leave it out.")
    agent, name = choose_agent(path, wanted_columns(given))
    network, spaces = plain_network(trusted_policy(agent, vouched_by(given)).q), agent.spaces
    write_network(out, network)
    show(f"Wrote the Q-network of {name} to {out}. It is the state_dict of\n{as_code(network)}")
    show(f"for {spaces}." + " Divide the pixels by 255." * spaces.is_image)


def _export_transitions(path: Path, out: Path, given: argparse.Namespace) -> None:
    if given.config is not None:
        raise UserError("Transitions need no code, so --config would be unused. Leave it out.")
    experience, name = _chosen_experience(path, given)
    if out.suffix:
        write_npz(out, experience)
    else:
        write_minari(out, experience, f"From lit_ertransfer: {experience.name} of {name}")
    show(f"Wrote {experience.size:,} transitions to {out}: {experience.name} of {name}")


def _chosen_experience(path: Path, given: argparse.Namespace) -> tuple[Experience, str]:
    if chosen := choose_source(path, wanted_columns(given)):
        return named_dataset(chosen[0], given.dataset), chosen[1]
    agent, name = choose_agent(path, wanted_columns(given))
    if given.dataset is not None:
        raise UserError("--dataset is for a source. A run has only its buffer, so leave it out.")
    for _, experience in replay_buffers([agent]):
        return experience, name
    raise UserError(
        f"Replay buffers are kept in {why_no_buffer(agent)}. Export a source, or run the fit "
        "to its end with checkpointing on and give its folder."
    )
