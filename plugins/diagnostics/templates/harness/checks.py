from evx.plugins.testing.conformance import HarnessConformance


class TestMyPlugin(HarnessConformance):
    """Once the agent takes a `baseUrl`, subclass AgentConformance, which runs it on a scripted model."""

    name = "myplugin"
