"""A memory planning pass for ExecuTorch."""
