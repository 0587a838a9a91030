"""What can be derived from a graph: shapes, lifetimes, aliases, orders and repeats."""
