"""Timing our path against the model as published."""
