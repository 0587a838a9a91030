"""Fitting a graph into a scratchpad that is smaller than its peak, with the fewest bytes moved."""
