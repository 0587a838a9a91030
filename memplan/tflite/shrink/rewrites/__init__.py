"""Changes to a model's main subgraph that lower its arena and keep every bit of its outputs."""
