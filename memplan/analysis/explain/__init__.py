"""Says what sets a peak, or why nothing fits."""
