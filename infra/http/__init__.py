"""HTTP to the servers that hold a team's logs, metrics and deployments."""
