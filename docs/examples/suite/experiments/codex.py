from experiments._agents import equipped

from evx.plugins.suites import Experiment

experiment = Experiment(agent=equipped("codex"), attempts=3)
