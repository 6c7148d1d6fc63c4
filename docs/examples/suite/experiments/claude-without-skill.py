from experiments._agents import equipped

from evx.plugins.suites import Experiment

experiment = Experiment(description="Does the skill help?", agent=equipped("claude", skills=[]), attempts=3)
