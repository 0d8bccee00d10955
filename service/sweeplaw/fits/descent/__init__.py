"""Whether a test metric rises and falls again along an axis, and how that lies to the interpolation
threshold.
"""
