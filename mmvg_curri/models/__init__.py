"""The grounder and its parts."""
