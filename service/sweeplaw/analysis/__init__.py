"""Pure functions from tables of results to typed answers."""
