"""`gp`: Bayesian optimisation with Gaussian processes."""
