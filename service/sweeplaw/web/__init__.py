"""The REST API and the dashboard: thin, over the actions."""
