"""Property-based verification of Flax NNX module semantics."""
