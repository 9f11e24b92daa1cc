"""Heads: from a video's units and a query to scored moments."""
