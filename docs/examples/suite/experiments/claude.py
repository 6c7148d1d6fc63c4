from experiments._agents import equipped

from evx.plugins.suites import Experiment

experiment = Experiment(agent=equipped("claude"), attempts=3)
