"""Times are whole nanoseconds."""

MS, SECOND = 1_000_000, 1_000_000_000
