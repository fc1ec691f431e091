"""The wording of answers and look-ups."""
