"""Datasets in parts: what is written is what is read, and anything else is refused."""

import random
import re
import shutil
from dataclasses import asdict

import pytest
import torch

from lit_ertransfer.errors import UserError
from lit_ertransfer.replay.buffer import bytes_per_transition
from lit_ertransfer.replay.transitions import Transitions
from lit_ertransfer.runs.spaces import Spaces
from lit_ertransfer.storage import datasets, encoding
from lit_ertransfer.storage.sources import Dataset, Source
from tests.replay.players import Player, assert_same

STACKS = Spaces((8, 3, 2), 3, frames=4, action_names=("NOOP", "LEFT", "RIGHT"))
SINGLES = Spaces((3, 2, 3), 3, frames=1)
VECTORS = Spaces((18,), 3, first_action=-1)
PART = 10


def new_source(folder, spaces, weight=0.0):
    Source.write(folder, {"spaces": asdict(spaces)}, {"q": torch.tensor(weight)})
    return Source(folder)


def play(spaces, length, seed=0, **options):
    if spaces.is_image:
        return Player(spaces, seed, **options).play(length)
    played = Player(SINGLES, seed, **options).play(length)
    return played._replace(
        observation=played.observation.flatten(1) / 7,
        next_observation=played.next_observation.flatten(1) / 7,
    )


def joined(pieces):
    return Transitions(*map(torch.cat, zip(*pieces, strict=True)))


def files(source):
    return {path.name: path.read_bytes() for path in source.folder.glob("greedy-*")}


@pytest.fixture
def in_small_parts(tmp_path, monkeypatch):
    """Makes a source whose datasets have parts of 10 transitions, and are read 4 at a time."""

    def make(spaces):
        size = bytes_per_transition(spaces, torch.float32)
        monkeypatch.setattr(datasets, "PART_BYTES", PART * size)
        monkeypatch.setattr(
            encoding, "PIECE_NUMBERS", 4 * torch.Size(spaces.observation_shape).numel()
        )
        return new_source(tmp_path / "source", spaces)

    return make


def greedy(size):
    return Dataset("greedy", size)


@pytest.fixture
def source(in_small_parts):
    source = in_small_parts(STACKS)
    source.write_dataset(greedy(35), [play(STACKS, 35)])
    return source


@pytest.mark.parametrize("spaces", [STACKS, SINGLES, VECTORS], ids=["stacks", "singles", "vectors"])
@pytest.mark.parametrize("count", [1, 9, 10, 11, 30, 47])
def test_what_is_written_in_pieces_is_read_back(in_small_parts, spaces, count):
    source, choose = in_small_parts(spaces), random.Random(count)
    played = play(spaces, 50, count, ending=choose.choice([1, 0.3, 0.05]))
    cuts = sorted(choose.choices(range(50), k=8))
    pieces = (played.at(slice(*span)) for span in zip([0, *cuts], [*cuts, 50], strict=True))
    source.write_dataset(greedy(count), pieces)

    assert source.spaces == spaces and source.datasets() == [greedy(count)]
    assert len(files(source)) == -(-count // PART)
    read = list(source.read(greedy(count)))
    assert all(0 < len(piece.action) <= 4 for piece in read)
    assert_same(joined(read), played.at(slice(count)))


@pytest.mark.parametrize("spaces", [STACKS, VECTORS], ids=["stacks", "vectors"])
def test_pieces_may_share_one_buffer_and_are_stored_as_they_come(in_small_parts, spaces):
    source, played = in_small_parts(spaces), play(spaces, 24)

    def pieces():
        shared = Transitions(*(field[:3].clone() for field in played))
        for at, piece in enumerate(played.split(3)):
            assert len(files(source)) == 3 * at // PART
            yield Transitions(*map(torch.Tensor.copy_, shared, piece))
        pytest.fail("A piece was played in vain.")

    source.write_dataset(greedy(24), pieces())
    assert_same(joined(source.read(source.dataset_for())), played)


def test_a_small_dataset_of_vectors_is_one_file(tmp_path):
    source, played = new_source(tmp_path, VECTORS), play(VECTORS, 100)
    source.write_dataset(greedy(50_000), [played] * 500)
    assert list(files(source)) == ["greedy-50000.safetensors"]


def test_a_million_atari_transitions_take_under_seven_and_a_half_gigabytes(tmp_path):
    spaces = Spaces((4, 84, 84), 6, frames=4)
    source, played = new_source(tmp_path, spaces), play(spaces, 400, ending=0.005)
    source.write_dataset(greedy(400), played.split(7))
    assert 84 * 84 < sum(map(len, files(source).values())) / 400 < 7500
    assert_same(joined(source.read(source.dataset_for())), played)


def swap(part, other):
    shutil.copy(other, part)


def alter(part, other):
    content = part.read_bytes()
    part.write_bytes(content[:-50] + bytes([content[-50] ^ 1]) + content[-49:])


@pytest.mark.parametrize("name", ["greedy-35.part-1.safetensors", "greedy-35.safetensors"])
@pytest.mark.parametrize("harm", [swap, alter])
def test_a_swapped_or_altered_part_is_named_and_refused(source, name, harm):
    source.check_dataset(greedy(35))
    harm(source.folder / name, source.folder / "greedy-35.part-2.safetensors")
    for read in (source.check_dataset, lambda dataset: list(source.read(dataset))):
        with pytest.raises(UserError, match=re.escape(f"{source.folder / name} is damaged")):
            read(greedy(35))


def test_a_missing_part_is_named_with_the_file_to_delete(source):
    (source.folder / "greedy-35.part-1.safetensors").unlink()
    with pytest.raises(UserError, match=r"part-1.safetensors is missing.*greedy-35.safetensors"):
        source.check_dataset(greedy(35))


def test_a_dataset_under_another_size_or_source_is_refused(source, tmp_path):
    other = new_source(tmp_path / "other", STACKS, weight=1.0)
    for name, content in files(source).items():
        (other.folder / name).write_bytes(content)
        (source.folder / name.replace("35", "40")).write_bytes(content)
    with pytest.raises(UserError, match="another agent collected it"):
        other.check_dataset(greedy(35))
    with pytest.raises(UserError, match="it holds 35 transitions"):
        source.check_dataset(greedy(40))


def test_a_write_that_ends_early_leaves_no_dataset_and_can_be_repeated(source):
    played = play(STACKS, 35, seed=1)
    with pytest.raises(ValueError, match="hold 25 transitions"):
        source.write_dataset(greedy(35), [played.at(slice(25))])
    assert not greedy(35).path(source.folder).exists() and source.datasets() == []
    source.write_dataset(greedy(35), [played])
    assert_same(joined(source.read(source.dataset_for())), played)


def test_a_new_source_clears_the_parts_of_the_old_one(source):
    assert len(files(source)) == 4
    assert files(new_source(source.folder, STACKS)) == {}


def test_images_that_do_not_move_on_by_one_frame_are_refused(source):
    played = play(STACKS, 5)
    with pytest.raises(UserError, match="moved on by one frame"):
        source.write_dataset(greedy(5), [played._replace(next_observation=played.observation)])
    assert source.datasets() == [greedy(35)]
