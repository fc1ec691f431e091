"""Detect: the signals of trouble in one log, a module for each kind."""
