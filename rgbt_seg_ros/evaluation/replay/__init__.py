"""Runs the node's pipeline over a recording, to score it or to extract frames from it."""
