"""The `adaptive` strategy."""

from turnfold_core.compress.turns import plan as plan
