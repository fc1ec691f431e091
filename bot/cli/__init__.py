"""The `gemma-sre` command in a shell."""
