"""`rgbt-seg adapt`: from a recording with no labels to a model that is tuned to its cameras."""
