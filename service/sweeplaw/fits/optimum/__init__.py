"""A parameter's optimum in each slice of a sweep, and the power law that the optima follow."""
