"""Functions written once for Strida and for PyTorch. Run with PyTorch installed, this records its gradients."""

import json
from pathlib import Path

import numpy as np

RECORD = Path(__file__).with_suffix(".json")
R, C = np.float64, np.complex128


def either(ours, theirs):
    return lambda xp, *args: (ours if xp.__name__ == "strida" else theirs)(xp, *args)


def hermitian(xp, a):
    return a @ xp.conj(a).mT + xp.eye(a.shape[-1])


def matrix_sine(xp, a):
    w, v = xp.linalg.eigh(hermitian(xp, a))
    return (v * xp.sin(w)) @ xp.conj(v).mT


def best_of_rank_two(xp, a):
    u, s, vh = xp.linalg.svd(a, full_matrices=False)
    return (u[:, :2] * s[:2]) @ vh[:2]


# Each is a function and the dtype and shape of each argument.
CASES = {
    "holomorphic": (lambda xp, a, b: xp.tanh(a * b) / xp.sqrt(a) + xp.log(b) ** 3 + a**b, (C, 2, 3), (C, 3)),
    "parts": (lambda xp, z, x: xp.abs(z) * xp.conj(z) + xp.imag(z) * x + xp.angle(z * x), (C, 4), (R, 4)),
    "corners": (lambda xp, x: xp.maximum(x - x.T, x * 0) + xp.abs(x - x.T) + xp.hypot(x, x.T), (R, 3, 3)),
    "views": (lambda xp, z: z[::2, None].mT * xp.diagonal(z)[:, None] + z[[2, 2, 0], [1, 1, 0]][:, None], (C, 3, 3)),
    "scans": (lambda xp, z: xp.cumsum(z, 1) * xp.cumprod(z, 0) + xp.prod(z) + xp.var(z, correction=1), (C, 3, 3)),
    "einsum": (lambda xp, a, b: xp.einsum("abc,cad->db", a, b), (C, 2, 3, 2), (C, 2, 2, 2)),
    "fft": (lambda xp, x, z: xp.fft.irfft(xp.fft.rfft(x, n=6) * xp.fft.fft(z), n=7), (R, 2, 5), (C, 4)),
    "solve": (lambda xp, a, b: xp.linalg.solve(a, b) * xp.linalg.det(a) + xp.linalg.inv(a), (C, 3, 3), (C, 3, 3)),
    "cholesky": (lambda xp, a: xp.linalg.cholesky(hermitian(xp, a)), (C, 3, 3)),
    "qr": (lambda xp, a: xp.abs(xp.linalg.qr(a).Q) @ xp.abs(xp.linalg.qr(a).R), (C, 4, 3)),
    "eigh": (matrix_sine, (C, 3, 3)),
    "eig": (lambda xp, a: xp.sum(xp.exp(xp.linalg.eigvals(a))) * xp.sum(xp.abs(xp.linalg.eig(a)[1])), (C, 3, 3)),
    "svd": (best_of_rank_two, (C, 3, 4)),
    "pinv": (lambda xp, a: xp.linalg.pinv(a) * xp.linalg.vector_norm(a, ord=3), (C, 4, 2)),
    "expm": (either(lambda xp, a: xp.linalg.expm(a), lambda xp, a: xp.linalg.matrix_exp(a)), (C, 3, 3)),
    "conv": (
        either(
            lambda xp, x, w, b: xp.nn.max_pool(xp.nn.gelu(xp.nn.conv(x, w, b, stride=2, padding=1)), 2, stride=1),
            lambda xp, x, w, b: xp.max_pool2d(xp.nn.functional.gelu(xp.conv2d(x, w, b, stride=2, padding=1)), 2, 1),
        ),
        *((R, 1, 2, 5, 5), (R, 2, 2, 3, 3), (R, 2)),
    ),
    "attention": (
        either(
            lambda xp, x, k, w: xp.nn.attention(xp.nn.layer_norm(x, w), k, x, causal=True),
            lambda xp, x, k, w: xp.nn.functional.scaled_dot_product_attention(
                xp.layer_norm(x, (4,), w), k, x, is_causal=True
            ),
        ),
        *((R, 2, 3, 4), (R, 2, 3, 4), (R, 4)),
    ),
    "cross_entropy": (
        either(
            lambda xp, x: xp.nn.cross_entropy(x, xp.asarray([2, 0, 2])),
            lambda xp, x: xp.nn.functional.cross_entropy(x, xp.asarray([2, 0, 2])),
        ),
        (R, 3, 4),
    ),
}


def wavy(dtype, *shape, phase=0):
    """Values with no pattern, which no generator's version decides."""
    steps = np.arange(1 + phase, 1 + phase + np.prod(shape, dtype=int)).reshape(shape)
    return np.asarray(np.sin(steps**2.0) + (1j * np.cos(steps**3.0) if dtype == C else 0))


def arguments(name):
    return [wavy(*kind, phase=50 * place) for place, kind in enumerate(CASES[name][1:])]


def loss(xp, name, *args):
    result = CASES[name][0](xp, *args)
    return xp.sum(xp.real(result * xp.asarray(wavy(C, *result.shape, phase=7))))


def flat(gradients):
    return [float(part) for gradient in gradients for part in np.asarray(gradient).ravel().view(R)]


if __name__ == "__main__":
    import torch

    lines = [f'"PyTorch": "{torch.__version__}"']
    for name in CASES:
        leaves = [torch.tensor(argument, requires_grad=True) for argument in arguments(name)]
        gradients = [each.resolve_conj().numpy() for each in torch.autograd.grad(loss(torch, name, *leaves), leaves)]
        lines.append(f'"{name}": {json.dumps([float(f"{value:.13g}") for value in flat(gradients)])}')
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
