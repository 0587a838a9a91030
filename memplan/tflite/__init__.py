"""TFLite Micro: its files and targets, a model's arena, and the ways to make that smaller."""
