"""Linen modules inside NNX, and NNX modules inside Linen."""
