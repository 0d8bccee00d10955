"""The supervised process that leases runs from SQL and trains them on Ray."""
