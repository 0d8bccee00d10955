"""A run's files: scanning, detecting complete saves, and transfer to and from the file store."""
