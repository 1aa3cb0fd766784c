"""`rgbt-seg calibrate`: how the second camera maps onto the RGB image, from a recording."""
