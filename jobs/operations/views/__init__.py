"""Plans and operations as cards and JSON."""
