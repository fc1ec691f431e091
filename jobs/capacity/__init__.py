"""What to know before a deploy: fit, cost, quota, weights and the token for them."""
