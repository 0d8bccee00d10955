"""The REST API: a module of thin endpoints for each feature."""
