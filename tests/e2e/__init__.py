"""A package, so that the shared server stops after these tests."""
