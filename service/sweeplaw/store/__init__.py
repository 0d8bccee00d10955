"""SQL, the only durable state."""
