"""Archives, records and atomic writes."""

import errno
import json
import os
import stat

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import SafetensorError
from safetensors.numpy import load_file

from lit_ertransfer.errors import UserError
from lit_ertransfer.files import atomic, write_text
from lit_ertransfer.storage import archive
from lit_ertransfer.storage.archive import read_archive, write_archive
from lit_ertransfer.storage.records import read_record, write_record
from lit_ertransfer.training.folders import exclusive

tensors = st.builds(
    lambda shape, dtype: torch.arange(torch.Size(shape).numel()).view(shape).to(dtype),
    st.lists(st.integers(0, 3), max_size=3),
    st.sampled_from([torch.float32, torch.float64, torch.int64, torch.bool, torch.uint8]),
)
plain = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
keys = st.sampled_from([0, 1, "0", "1", "a", "a/0", "é", "\x01\x7f\n\\", "tensor", "items", ""])
trees = st.recursive(
    plain | tensors, lambda tree: st.lists(tree, max_size=3) | st.dictionaries(keys, tree)
)


def spelt_out(value):
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.tolist()
    if isinstance(value, dict):
        return [(key, spelt_out(item)) for key, item in value.items()]
    return [spelt_out(item) for item in value] if isinstance(value, list) else repr(value)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("archives") / "ä file.safetensors"


@settings(max_examples=60)
@given(content=st.dictionaries(keys, trees))
def test_what_is_written_is_read_back(path, content):
    write_archive(path, "weights", content)
    assert spelt_out(read_archive(path, "weights")) == spelt_out(content)


def test_views_and_keys_that_spell_alike_stay_apart(path):
    whole = torch.arange(12.0).view(3, 4)
    content = {1: whole, "1": whole[1], "a/b": whole.T, "a": {"b": whole[:, :2]}, "again": whole}
    write_archive(path, "weights", content)
    assert spelt_out(read_archive(path, "weights")) == spelt_out(content)
    assert load_file(path)["again"].tolist() == whole.tolist()


def test_equal_content_is_equal_bytes(path):
    written = set()
    for _ in range(4):
        write_archive(path, "weights", {"b": torch.arange(3), "a": [torch.ones(2), "é"]})
        written.add(path.read_bytes())
    assert len(written) == 1


def test_views_that_do_not_overlap_are_saved_without_a_copy(path, monkeypatch):
    def save(tensors, *rest):
        addresses.update(tensor.data_ptr() for tensor in tensors.values())
        save_file(tensors, *rest)

    addresses, save_file = set(), archive.save_file
    monkeypatch.setattr(archive, "save_file", save)
    whole = torch.arange(12).view(3, 4)
    content = {"runs": [whole[0], whole[1, :0], whole[1, :2], whole[2]]}
    write_archive(path, "checkpoint", content)
    assert addresses >= {row.data_ptr() for row in whole}
    assert spelt_out(read_archive(path, "checkpoint")) == spelt_out(content)


def test_large_frames_outlive_their_file_and_never_change_it(path):
    frames = torch.arange(2**21).to(torch.uint8)
    write_archive(path, "checkpoint", {"frames": frames})
    read_archive(path, "checkpoint")["frames"].zero_()
    read = read_archive(path, "checkpoint")["frames"]
    if os.name == "posix":
        write_archive(path, "checkpoint", {"frames": frames + 1})
    assert read.equal(frames)


@pytest.mark.parametrize("state", [{1, 2}, range(3), {(1, 2): 3}])
def test_state_that_needs_pickle_is_named(tmp_path, state):
    with pytest.raises(UserError, match=r"callbacks/mine is a \w+, which cannot be stored"):
        write_archive(tmp_path / "file", "checkpoint", {"callbacks": {"mine": state}})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["weights", "source"])
def test_no_changed_byte_changes_what_is_read(tmp_path, kind):
    path = tmp_path / "file"
    if kind == "weights":
        read, content = read_archive, {"a": torch.arange(3.0), "b": [7, "x"]}
        write_archive(path, kind, content)
    else:
        read = read_record
        write_record(path, kind, {"score": 195.5, "cost": {"steps": 7}})
    original, expected = path.read_bytes(), spelt_out(read(path, kind))
    for at, byte in enumerate(original):
        path.write_bytes(original[:at] + bytes([byte ^ (1 << at % 8)]) + original[at + 1 :])
        try:
            assert spelt_out(read(path, kind)) == expected
        except UserError as error:
            assert str(path) in str(error)


def test_a_record_survives_being_formatted_again(tmp_path):
    write_record(tmp_path / "file", "source", {"b": 1, "a": "é"})
    record = read_record(tmp_path / "file", "source")
    text = json.dumps(record, sort_keys=True, indent=1).replace("\n", "\r\n")
    (tmp_path / "file").write_bytes(text.encode("utf-8-sig"))
    assert read_record(tmp_path / "file", "source") == record


def test_a_failed_write_keeps_the_old_file_and_names_it(tmp_path):
    path = tmp_path / "file.txt"
    write_text(path, "old")
    with pytest.raises(OSError, match="No space") as caught, atomic(path) as draft:
        draft.write_text("half of the ne")
        assert path.read_text() == "old"
        raise OSError(errno.ENOSPC, "No space left")
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, str(path))
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_safetensors_leaves_no_file_of_its_own_behind(tmp_path, monkeypatch):
    def run_out_of_room(tensors, draft, metadata):
        draft.with_name(".tmp123").touch()
        raise SafetensorError("I/O error: No space left on device")

    monkeypatch.setattr(archive, "save_file", run_out_of_room)
    with pytest.raises(OSError, match=r"No space left on device.*file\.ckpt"):
        write_archive(tmp_path / "file.ckpt", "checkpoint", {})
    assert not list(tmp_path.iterdir())


def test_archives_are_as_readable_as_any_new_file(tmp_path):
    mask = os.umask(0o022)
    try:
        (tmp_path / "plain").touch()
        write_archive(tmp_path / "archive", "weights", {"a": torch.zeros(1)})
    finally:
        os.umask(mask)
    assert len({stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}) == 1


def test_taking_a_folder_clears_its_drafts_but_not_those_in_use(tmp_path):
    with exclusive(tmp_path / "busy"):
        drafts = [tmp_path / folder / ".draft-1" for folder in (".", "seed-0", "busy")]
        for draft in drafts:
            write_text(draft / "file", "half")
        with exclusive(tmp_path):
            assert [draft.exists() for draft in drafts] == [False, False, True]
