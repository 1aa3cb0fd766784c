"""What is wrong with the live topics, and how to fix it."""
