"""The critical batch size: where steps to a target, a + b / batch_size, stop falling in proportion."""
