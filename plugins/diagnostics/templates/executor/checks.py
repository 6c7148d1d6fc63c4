from evx.plugins.testing.conformance import ExecutorConformance


class TestMyPlugin(ExecutorConformance):
    name = "myplugin"
