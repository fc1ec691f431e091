"""gemma-sre.toml and the environment."""
