"""`ask`, and questions in a thread."""
