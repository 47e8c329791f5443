"""Trains a small PyTorch model whose RMSNorm, forwards and backwards, is a pair of fused kernels."""

# mypy: allow-subclassing-any

import numpy as np
import torch

from dslc import Array1D, Array2D, f32, kernel, parallel


@kernel
def rmsnorm(x: Array2D[f32], weight: Array1D[f32], epsilon: float = 1e-6) -> Array2D[f32]:
    out = np.empty_like(x)
    for i in parallel(len(x)):
        out[i] = x[i] * weight / np.sqrt((x[i] ** 2).mean() + epsilon)
    return out


@kernel
def rmsnorm_backward(
    grad: Array2D[f32], x: Array2D[f32], weight: Array1D[f32], epsilon: float
) -> tuple[Array2D[f32], Array1D[f32]]:
    grad_x, grad_weight = np.empty_like(x), np.zeros_like(weight)
    for i in parallel(len(x)):
        scale = 1 / np.sqrt((x[i] ** 2).mean() + epsilon)
        normal, weighted = x[i] * scale, grad[i] * weight
        grad_x[i] = (weighted - normal * (weighted * normal).mean()) * scale
        grad_weight += grad[i] * normal
    return grad_x, grad_weight


fused_rmsnorm = rmsnorm.torch_op(backward=rmsnorm_backward)


class RMSNorm(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return fused_rmsnorm(x, self.weight)


def train(norm: torch.nn.Module, steps: int = 200) -> list[float]:
    """Fits a ripple, and gives the loss at each step. `norm` has a width of 64."""
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(2, 64), norm, torch.nn.GELU(), torch.nn.Linear(64, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    points = torch.rand(512, 2) * 4 - 2
    heights = torch.cos(2 * points.norm(dim=1, keepdim=True))
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(points), heights)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    for label, layer in (("dslc", RMSNorm(64)), ("torch", torch.nn.RMSNorm(64, eps=1e-6))):
        history = train(layer)
        print(f"with {label}'s RMSNorm, the loss falls from {history[0]:.4f} to {history[-1]:.4f}")
