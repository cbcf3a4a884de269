"""The founding invariants, on four small models."""
