"""What every surface and every shipped pack must do."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import pytest

from evx.core import registry
from evx.core.kit import credentials, shell
from evx.core.kit.pack import TargetPack, tasks_for_surface
from evx.core.process import Runner
from evx.core.screening import Screen
from evx.core.surface import PROGRAMS, Access, Conduct, Equipment, Offer
from evx.core.trace import Event
from evx.plugins.packs import environment
from evx.plugins.packs.loading import open_pack
from evx.plugins.testing.conformance.base import Conformance

_TOKEN = "conformance-token-7c41d09e"
_URL = "http://product.invalid"


class SurfaceConformance(Conformance):
    """The product is named `shop`, lies at http://product.invalid, and has its token in SHOP_TOKEN."""

    kind = "surface"
    options: ClassVar[Mapping[str, Any]] = {}  # The pack's block for it.
    use: ClassVar[Event]  # What a trace shows of an agent that changes the product this way.

    @pytest.fixture
    def access(self, tmp_path: Path) -> Access:
        """Its `root` is the pack's folder."""
        (root := tmp_path / "pack").mkdir()
        return Access(product="shop", options=self.options, root=root, token=_TOKEN, env={"SHOP_TOKEN": _TOKEN})

    @pytest.fixture
    def folder(self, tmp_path: Path) -> Path:
        for name in ("workspace", "home", "tmp", PROGRAMS):
            (tmp_path / "trial" / name).mkdir(parents=True)
        return tmp_path / "trial"

    def uses(self, *events: Event) -> list[Any]:
        actions = shell.actions(events, None)
        conduct = Conduct(events=events, actions=actions, product="shop", base_url=_URL, variables=("SHOP_TOKEN",))
        return list(registry.get("surface", self.name).uses(conduct, self.options))

    def test_a_probe_changes_nothing(self, plugin: Any, access: Access) -> None:
        before = sorted(access.root.rglob("*"))
        assert isinstance(plugin.probe(access), Offer) and isinstance(plugin.needs_mcp, bool)
        assert sorted(access.root.rglob("*")) == before and not any(Path.home().iterdir())

    def test_the_prompt_says_how_to_use_it(self, plugin: Any) -> None:
        assert all(plugin.instructions(self.options, signed_in).strip() for signed_in in (True, False))

    def test_a_trial_gets_a_way_in_and_its_workspace_gets_no_token(
        self, plugin: Any, access: Access, folder: Path
    ) -> None:
        environ = dict(os.environ)
        given: Equipment = plugin.provision(access, folder, Runner(folder=folder))
        assert given.env or given.mcp or given.programs
        assert plugin.needs_mcp or not given.mcp
        assert _TOKEN not in repr(given) + str([server.argv for server in given.mcp]) and dict(os.environ) == environ
        assert not any(_TOKEN.encode() in path.read_bytes() for path in folder.glob("workspace/**/*") if path.is_file())

    def test_withholding_it_leaves_the_workspace_alone(self, plugin: Any, folder: Path) -> None:
        plugin.withhold(self.options, folder)
        assert not any((folder / "workspace").iterdir())

    def test_it_recognises_its_own_use_and_nothing_else(self) -> None:
        [use] = self.uses(self.use)
        assert use.operation and use.writes and use.event is self.use
        others = ["ls -la", "echo shop > notes.txt", "", "'unclosed $(", "\x00" + "(" * 2000]
        assert not self.uses() and not self.uses(*(Event(kind="command", text=text) for text in others))
        assert not self.uses(Event(kind="message", text=self.use.text))


class TargetConformance(Conformance):
    """Contacts nothing. `evx pack qualify` tries a pack on its product."""

    kind = "target"

    @pytest.fixture
    def pack(self) -> TargetPack:
        return open_pack(self.name).pack

    def test_it_opens_by_its_name(self, plugin: Any, pack: TargetPack) -> None:
        assert isinstance(plugin, Path) and plugin.is_absolute()
        assert open_pack(open_pack(self.name).argument).pack == pack

    def test_each_surface_has_a_task_and_each_task_is_read_back(self, pack: TargetPack) -> None:
        for name in pack.surfaces.declared:
            assert name in registry.names("surface") and tasks_for_surface(pack, name)
        for task in (task for task in pack.tasks if task.counted):
            assert any(not oracle.unsupported for oracle in task.oracles), task.id

    def test_it_names_its_credentials_and_holds_none(self, plugin: Any, pack: TargetPack) -> None:
        named = {need.name for need in environment.needs(pack, list(pack.surfaces.declared))}
        assert not pack.auth or pack.auth.type == "none" or named & set(credentials.secret_names(pack))
        text = re.sub(r"\S*\{\S*\}\S*", "", plugin.read_text("utf-8-sig"))  # Placeholders are no secrets.
        assert Screen().text(text) == text
