"""LightningCLI, set up to read an experiment."""

import json
from argparse import ArgumentError
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from jsonargparse import Namespace, set_loader
from jsonargparse._loaders_dumpers import dumpers
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from ruamel.yaml import YAMLError

from lit_ertransfer.agents import double_dqn, dqv2  # noqa: F401 (so that `--model DQV` is known)
from lit_ertransfer.agents.base import Agent
from lit_ertransfer.config import settings
from lit_ertransfer.config.text import read_mapping, read_value
from lit_ertransfer.errors import UserError

BLOCKS = ("model", "data", "source", "transfer", "evaluation", "wandb", "trainer")

set_loader("lit_ertransfer", read_value, exceptions=(YAMLError,))
dumpers["lit_ertransfer"] = dumpers["yaml"]


class ExperimentCLI(LightningCLI):
    """Parses only: one experiment needs several Trainers, which `training` builds.

    One instance reads any number of experiments.
    """

    def __init__(self) -> None:
        super().__init__(
            model_class=Agent,
            subclass_mode_model=True,
            run=False,
            seed_everything_default=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            parser_kwargs={
                "prog": "lit-ertransfer fit",
                "description": "Run one transfer experiment: sources, transfer, baseline, result.",
                "parser_mode": "lit_ertransfer",
                "exit_on_error": False,
            },
        )

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        """There is no `seed_everything`: every random stream follows from `seeds`."""

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_lightning_class_args(Agent, "model", subclass_mode=True)
        parser.add_class_arguments(settings.DataSettings, "data")
        parser.add_class_arguments(settings.SourceSettings, "source")
        parser.add_class_arguments(settings.TransferSettings, "transfer")
        parser.add_class_arguments(settings.EvaluationSettings, "evaluation")
        parser.add_class_arguments(settings.WandbSettings, "wandb")
        parser.add_lightning_class_args(self.trainer_class, "trainer")

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        def add(name: str, kind: Any, default: Any, text: str) -> None:
            parser.add_argument(f"--{name}", type=kind, default=default, help=text)

        add("seeds", int | list[int], 5, "A count (5 means 0 to 4) or a list.")
        add("budget", str | None, None, '"N episodes" or "N steps" a run. Default: the task\'s.')
        add("out", str | None, None, "The results' folder. Default: runs/<config name>-<hash>.")
        add("compile", bool | Literal["auto"], "auto", "auto compiles long jobs, given a compiler.")
        add("threads", int, 1, "CPU threads. Small networks gain little from more than one.")
        add("checkpoint_seconds", float, 60.0, "The least time between two checkpoints.")
        add("ckpt_path", str | None, None, "Go on from this checkpoint.")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = Namespace(seed_everything=False)

    def instantiate_classes(self) -> None:
        pass

    def read(self, arguments: Sequence[str]) -> dict[str, Any]:
        """Every setting, as plain data. The trainer block holds only what differs from default."""
        return self._parse(list(_inline_files(arguments)))

    def read_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return self._parse([_as_argument(settings)])

    def _parse(self, arguments: list[str]) -> dict[str, Any]:
        try:
            config = self.parser.parse_args(arguments)
        except ArgumentError as error:
            raise UserError(str(error)) from error
        values = json.loads(self.parser.dump(config, format="json", skip_unset=False))
        defaults = self.parser.get_defaults().trainer
        values["trainer"] = {
            name: value for name, value in values["trainer"].items() if value != defaults[name]
        }
        return values


def config_files(arguments: Sequence[str]) -> list[Path]:
    return [Path(path) for is_config, path in _split(arguments) if is_config]


def _split(arguments: Sequence[str]) -> Iterator[tuple[bool, str]]:
    remaining = iter(arguments)
    for argument in remaining:
        flag, has_value, value = argument.partition("=")
        if flag in ("--config", "-c"):
            yield True, value if has_value else next(remaining, "")
        else:
            yield False, argument


def _inline_files(arguments: Sequence[str]) -> Iterator[str]:
    """We read files ourselves, for one message about each fault that a file can have."""
    for is_config, text in _split(arguments):
        yield _as_argument(read_mapping(Path(text))) if is_config else text


def _as_argument(settings: Mapping[str, Any]) -> str:
    return "--config=" + json.dumps(settings, default=str, ensure_ascii=False)
