"""Where a pack meets the record, the environment and the report."""

from evx.core.trial import Status
from evx.plugins.packs.results import Attempt, Call, Outcome, Snapshot
from evx.plugins.packs.scoring import conclude
from tests.support.shop import TOKEN
from tests.support.user import wait_until


def test_a_resume_watches_for_a_token_that_only_dotenv_has(desk):
    env, agent = desk.user.folder / ".env", desk.user.folder / "agent.sh"
    env.write_text(f"SHOP_TOKEN={desk.user.env.pop('SHOP_TOKEN')}\r\n", "utf-16")
    agent.write_text(
        f'[ -e {env}.go ] || {{ touch {env}.go; exec sleep 600; }}; echo "it is $SHOP_TOKEN" | tee /dev/stderr'
    )
    flags = "--agent-command", "sh agent.sh", "--scripted", "--skip-review", "--sandbox", "local"
    first = desk.user.start("pack", "run", "--pack", desk.path, "-o", "out", *flags)
    wait_until(env.with_name(".env.go").exists)
    first.kill()
    first.communicate()

    desk.user.run("resume", "out")
    desk.user.json("export", "out", "-o", "copy")

    copies = [path.read_text() for path in (desk.user.folder / "copy").rglob("*") if path.is_file()]
    assert any("it is " in text for text in copies) and not any(TOKEN in text for text in copies)


def test_gaps_group_like_the_reports_advice_and_know_a_plural():
    def attempt(n):
        call = Call(surface="mcp", operation=f"PATCH /notes/{n}", failed=True, error=f"note {n} is locked")
        outcomes = tuple(Outcome(task_id=id, success=False, verdict=Status.FAILED) for id in nouns)
        return Attempt(id=str(n), surface="mcp", calls=(call,), outcomes=outcomes)

    nouns = ("repositories", "entities", "pull_requests", "labels")
    pack = {"tasks": [{"id": noun, "create_path": f"/{noun}"} for noun in nouns]}
    tools = dict.fromkeys(("create_repository", "create_entities", "createPullRequest"), True)

    gaps = conclude(Snapshot(pack=pack, tools={"mcp": tools}, runs=(attempt(1), attempt(2)))).gaps

    assert [(gap.target, gap.trials) for gap in gaps] == [
        ("No tool makes a label", ("1", "2")),
        ("PATCH /notes/{id} fails", ("1", "2")),
    ]
