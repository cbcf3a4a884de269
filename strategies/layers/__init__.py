"""Strategies for the built-in layers."""
