"""What every layer shares. The launch file imports it, so it needs none of pip's packages."""
