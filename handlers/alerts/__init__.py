"""A message from a monitoring tool, read as an Alert. Nothing here does I/O."""
