"""Pages that show what the analyses return."""
