"""The four small models that the founding laws are about."""
