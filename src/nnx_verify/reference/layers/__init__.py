"""Each layer as its documentation defines it, in float64 NumPy."""
