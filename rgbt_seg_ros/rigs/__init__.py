"""Where the second camera's pixels lie in the RGB image."""
