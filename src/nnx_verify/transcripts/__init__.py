"""A law's case as plain code: the calls that it makes into Flax and JAX, with our helpers left out.

`rewriting` makes our own code report each operation, `recorder` writes down those that touch Flax,
and `lines` lays them out.
"""
