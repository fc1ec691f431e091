"""A triage as cards."""
