import contextlib
import io
import tarfile
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from evx.core import trees
from evx.core.errors import EvxError
from evx.plugins.sandboxes.guest.archive import unpack

PLACES = ["a", "b", "a/b", "a/kept", "..", "../outside", "../outside/kept", "a/../../outside/new", "OUTSIDE/kept", "."]
KINDS = [tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE]


def archive(entries, outside=""):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as tar:
        for name, kind, target in entries:
            member = tarfile.TarInfo(name.replace("OUTSIDE", outside))
            member.type, member.linkname, member.mode = kind, target.replace("OUTSIDE", outside), 0o4777
            member.size = int(kind == tarfile.REGTYPE)
            tar.addfile(member, io.BytesIO(b"7"))
    return file


def stamps(folder):
    return [(path, info.st_mode, info.st_nlink, info.st_size) for path, info in trees.walk(folder)]


@given(st.lists(st.tuples(st.sampled_from(PLACES), st.sampled_from(KINDS), st.sampled_from(PLACES)), max_size=4))
@example([("a", tarfile.SYMTYPE, "../outside"), ("a/kept", tarfile.REGTYPE, "")])
@example([("a", tarfile.SYMTYPE, "../outside/kept"), ("a", tarfile.REGTYPE, "")])
@example([("a", tarfile.SYMTYPE, "../outside"), ("a", tarfile.DIRTYPE, ""), ("a/b", tarfile.REGTYPE, "")])
@example([("a", tarfile.SYMTYPE, "../outside/kept"), ("b", tarfile.LNKTYPE, "a")])
def test_no_entry_touches_anything_outside(entries):
    with tempfile.TemporaryDirectory() as folder:
        inside, outside = Path(folder, "inside"), Path(folder, "outside")
        inside.mkdir()
        outside.mkdir()
        (outside / "kept").write_text("as it was")
        before = stamps(outside)
        with contextlib.suppress(EvxError, FileExistsError):
            unpack(archive(entries, str(outside)), inside)
        assert stamps(outside) == before and set(Path(folder).iterdir()) == {inside, outside}
        assert not any(mode & 0o4000 for _, mode, _, _ in stamps(inside))


def test_an_archive_is_whole_only_with_its_status(tmp_path):
    assert unpack(archive([("a", tarfile.REGTYPE, ""), ("status", tarfile.REGTYPE, "")]), tmp_path) == "7"
    with pytest.raises(EvxError, match="cut short"):
        unpack(archive([("b", tarfile.REGTYPE, "")]), tmp_path)


def test_a_workspace_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(trees, "MAX_BYTES", 1)
    with pytest.raises(EvxError, match="over the limit"):
        unpack(archive([("a", tarfile.REGTYPE, ""), ("b", tarfile.REGTYPE, "")]), tmp_path)
    assert not (tmp_path / "b").exists()
