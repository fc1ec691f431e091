"""Benchmarks as cards and charts."""
