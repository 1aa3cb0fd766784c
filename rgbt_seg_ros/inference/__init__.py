"""Arrays in, labels and confidence out."""
