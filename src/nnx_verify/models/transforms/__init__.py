"""Small programs, and the ways of putting them through each transform."""
