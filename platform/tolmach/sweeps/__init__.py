"""Sweeps: many trials of one job, ranked on dev."""
