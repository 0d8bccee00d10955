"""Runs a user's program as it is. docs/programs.md describes what it is given and what is read from it."""
