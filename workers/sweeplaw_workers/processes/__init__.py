"""The processes in which a worker trains."""
