"""Answers as figures, tables and words, for the dashboard, the report and the terminal alike."""
