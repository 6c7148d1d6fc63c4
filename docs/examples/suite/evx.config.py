from evx.plugins.suites import Config

config = Config(timeout_seconds=300)
