"""The `rgbt-seg` commands: thin, and slow imports stay inside the command that needs them."""
