"""Digging into an incident: `grep`, `check`, `ask`, and questions in a thread."""
