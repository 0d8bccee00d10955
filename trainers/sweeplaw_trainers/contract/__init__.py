"""What a scheduler and a runner say to each other, and what components declare. None of it needs torch."""
