"""The same bot, as a chat in the terminal."""
