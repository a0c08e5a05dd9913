"""PyTorch modules, out and in."""
