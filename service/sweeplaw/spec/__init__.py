"""What a sweep asks for: parsing, validation and the grid of points."""
