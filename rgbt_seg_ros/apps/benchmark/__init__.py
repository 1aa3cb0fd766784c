"""Timings of every interface, as ratios within one run."""
