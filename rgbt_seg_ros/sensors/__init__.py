"""From what sensors deliver to the arrays that a network takes."""
