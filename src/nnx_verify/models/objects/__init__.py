"""Arbitrary module graphs, and the other things that the object model is made of."""
