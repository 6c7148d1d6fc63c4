from tests.support.user import BIN


def test_doctor_says_what_is_missing_and_shows_no_key(user):
    user.env |= {"PATH": str(BIN), "OPENAI_API_KEY": "made-up-key"}
    user.install("codex")

    report = user.json("doctor")

    checks = {check["name"]: check for check in report["checks"]}
    assert report["ok"] and checks["evx"]["status"] == "ok"
    assert checks["harness codex"]["detail"] == "0.169.0; key in OPENAI_API_KEY"
    assert checks["harness claude"]["status"] == "unavailable" and "npm install" in checks["harness claude"]["fix"]
    assert "bubblewrap" in checks["sandbox confined"]["fix"]
    assert "made-up-key" not in str(report)


def test_every_built_in_plugin_loads(user):
    found = user.json("plugins")["plugins"]

    assert {plugin["name"] for plugin in found if plugin["kind"] == "harness"} == {
        "claude",
        "codex",
        "command",
        "demo",
        "function",
        "http",
        "opencode",
        "pi",
    }
    assert [plugin for plugin in found if plugin["problem"]] == []
