"""Slow, plain answers to test against. They read a model's public attributes and nothing else."""
