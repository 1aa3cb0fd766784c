"""Scores, bag replay and the report."""
