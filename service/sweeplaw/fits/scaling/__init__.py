"""The loss as a law in a model's size and its data. docs/scaling-laws.md has the method."""
