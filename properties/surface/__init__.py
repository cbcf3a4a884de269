"""What Flax offers and assumes: names, signatures, defaults, warnings."""
