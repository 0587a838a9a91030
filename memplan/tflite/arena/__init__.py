"""How TFLite Micro lays out a model in its arena."""
