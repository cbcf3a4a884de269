"""Cases for the built-in layers, and the ways to run them."""
