import os
import random
import shutil
import stat
import subprocess

import pytest

from evx.core import EvxError, trees
from evx.core.codec import to_line
from evx.core.scratch import remove
from evx.core.store import Store
from tests.support.user import write_files


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path)
    store.folder.mkdir()
    return store


def contents(folder):
    def content(path, info):
        return os.readlink(path) if stat.S_ISLNK(info.st_mode) else path.read_bytes() if path.is_file() else None

    return {name: (info.st_mode, content(folder / name, info)) for name, info in trees.walk(folder)}


def meddle(folder, chance):
    names = ["a", "b", "a/a", "a/b", "a/a/a", "a.b", "\udcff"]
    steps = ["printf $3 > $1", "mkdir -p $1", "rm -rf $1", "mv $1 $2", "ln -s $2 $1", "chmod u+x $1", "cp -p $1 $2"]
    script = [
        f"set -- {chance.choice(names)} {chance.choice(names)} {chance.randrange(10)}; {chance.choice(steps)}"
        for _ in range(25)
    ]
    subprocess.run(["sh", "-c", "\n".join(script)], cwd=folder, capture_output=True)


@pytest.mark.parametrize("seed", range(25))
def test_the_start_and_the_changes_rebuild_the_workspace(tmp_path, store, seed):
    chance, (source, used, rebuilt) = random.Random(seed), (tmp_path / name for name in ("source", "used", "rebuilt"))
    source.mkdir()
    meddle(source, chance)
    start = trees.freeze(source, store)
    layout = trees.Layout(store, [start])
    stamps = layout.write(used)
    assert contents(used) == contents(source)
    assert layout.changes(used, stamps).entries == ()

    meddle(used, chance)
    trees.Layout(store, [start, store.put(to_line(layout.changes(used, stamps)))]).write(rebuilt)

    assert contents(rebuilt) == contents(used)


def test_a_link_out_of_the_starting_files_becomes_a_copy(tmp_path, store):
    write_files(tmp_path, {"source/own": "own", "shared/data": "original"})
    (tmp_path / "source/folder").symlink_to(tmp_path / "shared")
    (tmp_path / "source/file").symlink_to("../shared/data")
    trees.Layout(store, [trees.freeze(tmp_path / "source", store)]).write(tmp_path / "copy")

    for name in ("folder/data", "file"):
        assert (tmp_path / "copy" / name).read_text() == "original"
        (tmp_path / "copy" / name).write_text("changed")
    assert (tmp_path / "shared/data").read_text() == "original"


@pytest.mark.parametrize("target", ["..", "/no/such/file"])
def test_a_link_that_cannot_be_copied_is_named(tmp_path, store, target):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/odd").symlink_to(target)

    with pytest.raises(EvxError, match="source/odd links to"):
        trees.freeze(tmp_path / "source", store)


def test_a_stored_tree_writes_nothing_outside_the_workspace(tmp_path, store):
    digest = store.put(b"x")
    paths = ["../escaped", f"{tmp_path}/escaped", "link/escaped"]
    entries = [trees.Entry(path=path, kind="file", mode=0o600, content=digest) for path in paths]
    tree = trees.Tree(entries=(trees.Entry(path="link", kind="link", content=str(tmp_path)), *entries))

    trees.Layout(store, [store.put(to_line(tree))]).write(tmp_path / "workspace")

    assert not (tmp_path / "escaped").exists()


def test_sizes_past_the_limits_are_refused_or_marked_without_being_read(tmp_path, store):
    layout = trees.Layout(store, [])
    stamps = layout.write(tmp_path / "workspace")
    with (tmp_path / "workspace/sparse").open("wb") as file:
        file.truncate(100 << 30)

    assert "changed" in layout.changes(tmp_path / "workspace", stamps).omitted
    with pytest.raises(EvxError, match="over the limit"):
        trees.freeze(tmp_path / "workspace", store)
    shutil.rmtree(tmp_path / "workspace")


def test_deep_and_locked_folders_are_removed_and_links_are_not_followed(tmp_path):
    write_files(tmp_path, {"kept/file": "kept", "left/locked/file": ""})
    subprocess.run(
        ["sh", "-c", "mkdir -p " + "d/" * 1500 + "; chmod 0 locked; ln -s ../kept link"], cwd=tmp_path / "left"
    )

    remove(tmp_path / "left")

    assert os.listdir(tmp_path) == ["kept"] and (tmp_path / "kept/file").exists()
