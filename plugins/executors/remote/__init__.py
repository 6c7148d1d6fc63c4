"""Trials on machines that share no disk with the driver, over any stream of bytes.

On each machine an *outpost*, a fresh process for one sitting, runs a Workshop. The driver's *fleet* gives it orders and
inputs, and takes its evidence. When the stream between them ends, the outpost ends its agents and removes its files.
"""
