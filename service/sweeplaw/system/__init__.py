"""This machine: settings, private files, child processes and the list of local servers."""
