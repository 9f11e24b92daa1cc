"""Geometry of moments. It knows nothing of models or files."""
