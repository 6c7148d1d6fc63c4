from evx.plugins.testing.conformance import TargetConformance


class TestMyPlugin(TargetConformance):
    name = "myplugin"
