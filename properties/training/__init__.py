"""Optimizers, train states, moving averages and metrics."""
