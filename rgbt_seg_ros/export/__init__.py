"""From a traced graph to a model file."""
