"""What a server needs from its cloud account: prices, quotas, secrets and weights."""
