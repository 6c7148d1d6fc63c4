from evx.plugins.testing.conformance import BackendConformance


class TestMyPlugin(BackendConformance):
    name = "myplugin"
