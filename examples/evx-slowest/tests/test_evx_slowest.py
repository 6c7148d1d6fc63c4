from evx.plugins.testing.conformance import CommandConformance


class TestSlowest(CommandConformance):
    name = "slowest"
