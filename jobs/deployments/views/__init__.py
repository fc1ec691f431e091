"""Deployments as cards."""
