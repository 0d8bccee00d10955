"""The settings for a size that has not been tuned, from the laws of their optima."""
