"""Annotation readers, feature stores and the dataset."""
