"""Finds runs of steps that repeat, and the tensors that can have one place in all of them."""
