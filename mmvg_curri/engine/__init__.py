"""Hooks, wrappers and set-up for MMEngine's runner."""
