"""What every other package needs: errors, limits, and the field's metrics."""
