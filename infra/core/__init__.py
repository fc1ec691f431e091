"""The types that every layer needs. No I/O."""
