"""Runs a user's command under two releases, and finds the lines to edit. It never imports JAX."""
