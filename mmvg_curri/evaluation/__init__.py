"""Metrics, blind baselines and bias probes."""
