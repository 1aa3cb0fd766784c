"""The demo and the benchmark, which drive the node."""
