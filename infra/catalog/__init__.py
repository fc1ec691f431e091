"""What is known about models, GPUs and prices, and the vLLM command line that follows from it."""
