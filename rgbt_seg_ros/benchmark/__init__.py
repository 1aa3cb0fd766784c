"""`rgbt-seg benchmark`: every interface, timed beside what it should be compared with."""
