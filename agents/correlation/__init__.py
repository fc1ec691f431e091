"""Across services: which one is at fault, and its line. docs/evidence.md has the method."""

from agents.correlation.answer import correlate

__all__ = ["correlate"]
