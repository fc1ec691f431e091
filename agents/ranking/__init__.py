"""From parsed lines to a state and ranked findings, with no model."""
