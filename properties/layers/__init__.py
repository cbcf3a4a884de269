"""Laws and observations for the built-in layers and their functions."""
