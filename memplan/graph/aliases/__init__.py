"""Tensors that share bytes: when they may, and the buffers that they then become."""
