"""Across services: which one is at fault, and its line. docs/services.md has the method."""

from agents.correlation.answer import correlate, reached_last

__all__ = ["correlate", "reached_last"]
