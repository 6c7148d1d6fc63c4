import json

import pytest

from evx.plugins.testing.conformance import CommandConformance


class TestMyPlugin(CommandConformance):
    name = "myplugin"

    def test_it_greets(self, capsys: pytest.CaptureFixture[str]) -> None:
        assert self.evx("you", "--json") == 0
        assert json.loads(capsys.readouterr().out) == {"greeted": "you"}
