from evx.plugins.testing.conformance import ListenerConformance


class TestMyPlugin(ListenerConformance):
    name = "myplugin"
