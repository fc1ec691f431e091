"""Incidents as cards."""
