"""Inference for other programs."""
