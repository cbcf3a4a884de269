"""Targets, their environments, and running the suite inside one. Never imports JAX."""
