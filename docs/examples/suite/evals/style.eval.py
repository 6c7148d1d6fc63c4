from evx.plugins.suites import Attempt, evaluation


@evaluation(tags=["skill"])
def test(t: Attempt) -> None:
    """Uses the skill for a title, and remembers the title a turn later."""
    first = t.send("Suggest a title for a bug report: saving an empty note crashes the app. Reply with the title.")
    first.used_skill("bug-report")
    first.said("[bug] ")

    t.send("Repeat that title, exactly.")
    assert t.reply.strip() == first.reply.strip()
