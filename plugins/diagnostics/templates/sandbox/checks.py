from evx.plugins.testing.conformance import SandboxConformance


class TestMyPlugin(SandboxConformance):
    name = "myplugin"
    isolates = False  # Remove this once the agent sees nothing of the host.
