"""PyTorch: calls on tensors, and kernels as its operators."""
