from evals import forge

from evx.plugins.suites import Attempt, contains, evaluation, matches


@evaluation(tags=["skill", "mcp"])
def test(t: Attempt) -> None:
    """Files a bug in the house style, and then comments on it without being told which."""
    repository = forge.new_repository()
    try:
        first = t.send(f"Saving an empty note crashes the app. File that as a bug in {repository}.")
        first.used_skill("bug-report")
        first.called("gitea.create_issue", failed=False, count=1).or_stop()
        issue = forge.call("GET", f"/repos/{repository}/issues/1")
        t.check(issue["title"], matches(r"^\[bug\] "))
        t.check(issue["body"], contains("## Steps"))

        second = t.send("Add a comment to it: it began in version 2.1.")
        second.not_called("gitea.create_issue")
        comments = forge.call("GET", f"/repos/{repository}/issues/1/comments")
        assert any("2.1" in comment["body"] for comment in comments)
    finally:
        forge.call("DELETE", f"/repos/{repository}")
