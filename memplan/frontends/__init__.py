"""Other tools' models, each read as a graph or a problem."""
