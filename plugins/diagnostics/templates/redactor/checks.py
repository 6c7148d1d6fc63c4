from evx.plugins.testing.conformance import RedactorConformance


class TestMyPlugin(RedactorConformance):
    name = "myplugin"
    secrets = ("acme_" + "0123456789abcdef" * 2,)
