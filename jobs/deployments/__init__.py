"""The model servers as they are: status, health, metrics and configuration."""
