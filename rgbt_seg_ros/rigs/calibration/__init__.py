"""A rig from pairs of images, with no chessboard."""
