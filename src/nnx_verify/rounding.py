"""How far rounding can move each entry of a result."""
