"""How laws and observations are declared, searched and turned into findings."""
