from evx.plugins.testing.conformance import TargetConformance


class TestNotes(TargetConformance):
    name = "notes"
