"""From a program's log to its metrics. The same code reads a live run, a stored log and a file.

text → parser (line_layout, grids) → line formats → series (steps, series_names) → history (matching)
"""
