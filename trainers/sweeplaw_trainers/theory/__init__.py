"""What theory predicts of a network before it is trained. It needs no torch."""
