"""The outside world. Each folder's interface is its base.py."""
