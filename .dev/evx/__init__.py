"""Lets an editable install import the top-level folders as `evx.*`. Never shipped."""

import os

__path__ = [os.path.abspath(os.path.join(__file__, "..", "..", ".."))]
