import pytest


def test_the_demo_explains_itself_and_says_that_it_is_scripted(user):
    user.env["PATH"] = ""

    done = user.run("demo", "--output", "demo")

    assert done.returncode == 0
    assert "IMPROVED" in done.stdout and "SCRIPTED" in done.stdout and "scripted" in done.stderr
    assert user.json("experiment", "compare", "demo/results")["scripted"]
    label, page = done.stdout.splitlines()[-1].split()
    assert label == "Report:" and "No MCP tool makes a notebook" in (user.folder / page).read_text()


@pytest.mark.parametrize("harness", ["claude", "codex"])
def test_the_demo_drives_a_real_cli(user, vendor, harness):
    user.install(harness)

    result = user.json("demo", "--harness", harness, "--output", "demo")

    assert (result["comparison"]["status"], result["scripted"]) == ("improved", True)
    assert result["variants"]["candidate"]["usage"]["outputTokens"] == 10 * 2 * 20
    assert vendor.hosts == []
