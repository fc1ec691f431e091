"""Getting the lines that matter out of logs that are too large to download."""
