"""Prices, quotas and weights as cards."""
