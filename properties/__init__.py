"""The laws and observations, one module per topic."""
