"""Whether a server is healthy, and whether a service has recovered."""
