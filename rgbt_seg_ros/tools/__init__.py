"""One public function for each command that works on files."""
