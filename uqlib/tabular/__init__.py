"""Estimators for tabular data, and their parts. Users reach them by short names in ``uqlib``."""
