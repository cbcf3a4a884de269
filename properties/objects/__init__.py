"""The object model: graphs, state, Variables, containers and RNGs."""
