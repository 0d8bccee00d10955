"""Runs packs of runs as Ray Tune trials on warm actors."""
