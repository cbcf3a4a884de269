"""Oracles in NumPy and plain Python. Nothing here imports Flax."""
