"""Where arrays lie on a mesh, and what layers compute there."""
