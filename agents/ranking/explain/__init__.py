"""Explain: from the episode that was judged to its findings, the likeliest cause first."""
