"""From a CSV of results, whoever wrote it, to a table of runs."""
