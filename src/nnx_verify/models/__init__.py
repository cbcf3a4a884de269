"""Plain-data specs, and the modules built from them."""
