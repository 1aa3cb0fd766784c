"""The demo: a generated street, a camera that plays frames, and what it shows."""
