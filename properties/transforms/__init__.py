"""Laws that each transform equals its plain Python meaning, and observations beside them."""
