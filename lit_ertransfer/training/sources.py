"""Making the sources that are not in the cache yet."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from lightning import Callback

from lit_ertransfer.config.experiment import Execution
from lit_ertransfer.config.trials import SourceRecipe, Trial
from lit_ertransfer.errors import UserError
from lit_ertransfer.hashing import digest
from lit_ertransfer.runs.run import Run
from lit_ertransfer.storage.archive import read_archive
from lit_ertransfer.storage.formats import damaged
from lit_ertransfer.storage.sources import MANIFEST, WEIGHTS, Source, dataset_path, seed_folder
from lit_ertransfer.training.batch import SHARED_OPTIONS, fit_batch
from lit_ertransfer.training.datasets import fill
from lit_ertransfer.training.devices import place, working_on
from lit_ertransfer.training.folders import exclusive
from lit_ertransfer.training.memory import bytes_to_collect
from lit_ertransfer.training.provenance import Provenance
from lit_ertransfer.training.screening import ScreenSources


@dataclass(frozen=True)
class SourceOrder:
    """One seed's source, with the sizes of the datasets that are wanted from it."""

    recipe: SourceRecipe
    seed: int
    sizes: frozenset[int]

    @property
    def folder(self) -> Path:
        return seed_folder(self.recipe.path, self.seed)

    @property
    def name(self) -> str:
        return f"{self.recipe.path.name}/{self.seed}"

    @property
    def run(self) -> Run:
        return self.recipe.learner.run(self.seed, "source", role="source")

    def is_trained(self) -> bool:
        return _is_trained(self.folder)

    def missing_sizes(self) -> list[int]:
        return [size for size in self.sizes if not dataset_path(self.folder, size).exists()]

    def is_filled(self) -> bool:
        return self.is_trained() and not self.missing_sizes()

    def check_stored(self) -> None:
        """Read what the cache holds of this source, so that damage shows before any training."""
        if not self.is_trained():
            return
        source = Source(self.folder)
        found = source.manifest["recipe"], source.manifest["seed"]
        if found != (digest(self.recipe.identity()), self.seed):
            raise damaged(self.folder / MANIFEST, "source", "it has another seed or settings")
        source.weights()
        for size in self.sizes - set(self.missing_sizes()):
            source.check_dataset(size)


def _is_trained(folder: Path) -> bool:
    return (folder / MANIFEST).exists() and (folder / WEIGHTS).exists()


def source_orders(trials: Iterable[Trial]) -> list[SourceOrder]:
    """The sources that these trials need from the cache, each once."""
    orders: dict[tuple[Path, int], SourceOrder] = {}
    for trial in trials:
        if trial.transfer and isinstance(recipe := trial.transfer.source, SourceRecipe):
            key, sizes = (recipe.path, trial.seed), frozenset({trial.transfer.transitions or 0})
            earlier = orders[key].sizes if key in orders else frozenset()
            orders[key] = SourceOrder(recipe, trial.seed, sizes | earlier)
    return [orders[key] for key in sorted(orders)]


def make_sources(
    orders: Sequence[SourceOrder], execution: Execution, watchers: Sequence[Callback] = ()
) -> int:
    """Train and fill what is missing of sources that can share a batch. Returns how many trained.

    A process that wants a source which another is making waits for it.
    """
    for order in orders:
        order.check_stored()
    if all(order.is_filled() for order in orders):
        return 0
    torch.set_num_threads(execution.threads)
    with ExitStack() as locks:
        for family in sorted({order.recipe.path for order in orders}):
            locks.enter_context(exclusive(family, wait=True))
        name = f"training-{digest([[order.name for order in orders], execution.identity()])}.ckpt"
        checkpoint = orders[0].recipe.path / name
        untrained = [order for order in orders if not order.is_trained()]
        if untrained and checkpoint.exists():
            # The batch stays as it began, though some of its sources may be stored by now.
            begun = _sources_in(checkpoint)
            if begun >= {order.name for order in untrained}:
                untrained = [order for order in orders if order.name in begun]
            else:
                checkpoint.unlink()
        if untrained:
            _train(untrained, execution, checkpoint, watchers)
        checkpoint.unlink(missing_ok=True)
        _remove_spent_checkpoints(checkpoint.parent)
        for size in sorted({size for order in orders for size in order.missing_sizes()}):
            wanting = [order for order in orders if size in order.sizes]
            learner = wanting[0].recipe.learner
            needed = bytes_to_collect(learner, size)
            device = place(execution.trainer, learner, len(wanting), needed).device
            with working_on(device):
                fill(learner, {order.folder: order.run for order in wanting}, size, device)
    return len(untrained)


def _sources_in(checkpoint: Path) -> set[str]:
    return set(read_archive(checkpoint, "checkpoint")["experiment"]["identity"]["sources"])


def _remove_spent_checkpoints(family: Path) -> None:
    """A batch that was given up is of no use once other batches have made all its sources."""
    for checkpoint in family.glob("training-*.ckpt"):
        with suppress(UserError):  # it is refused to the fit that needs it
            names = (name.rpartition("/") for name in _sources_in(checkpoint))
            if all(_is_trained(seed_folder(family.parent / of, int(at))) for of, _, at in names):
                checkpoint.unlink()


def _train(
    orders: Sequence[SourceOrder],
    execution: Execution,
    checkpoint: Path,
    watchers: Sequence[Callback],
) -> None:
    recipe = orders[0].recipe
    screen, provenance = ScreenSources(str(recipe.screen_every)), Provenance()
    _, data = fit_batch(
        recipe.learner,
        [order.run for order in orders],
        recipe.budget,
        execution,
        callbacks=[screen, provenance, *watchers],
        options={
            name: value for name, value in execution.trainer.items() if name in SHARED_OPTIONS
        },
        checkpoint=checkpoint,
        identity={"sources": [order.name for order in orders]},
    )
    for row, order in enumerate(orders):
        if order.is_trained():
            continue
        learner = order.recipe.learner
        facts, weights = screen.outcome(row)
        manifest = {
            "env": learner.env,
            "physics": learner.task.complete_physics(learner.physics),
            "options": learner.options,
            "spaces": asdict(data.spaces),
            "agent": {"class_path": learner.class_path, "init_args": learner.init_args},
            "seed": order.seed,
            **facts,
            "diverged": bool(data.stream.diverged[row]) and not facts["solved"],
            "budget": str(order.recipe.budget),
            "recipe": digest(order.recipe.identity()),
            "made_with": provenance.record(),
        }
        Source.write(order.folder, manifest, weights)
