"""Processes: the command line, the Slack app, the terminal chat and the workers."""

__version__ = "0.2.0"
