"""What the model is asked, and the checks on what it says."""
