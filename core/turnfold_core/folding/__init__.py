"""Folds old spans into forms."""
