"""Estimators for tables of data, and their parts. Users reach them by short names in ``uqlib``."""
