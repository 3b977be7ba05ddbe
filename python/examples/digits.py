"""Trains a small convolutional network on scikit-learn's handwritten digits, and prints its accuracy on unseen ones.

The 1,797 images, of 8 x 8 pixels, are E. Alpaydin and C. Kaynak's, from the UCI Machine Learning Repository.
It needs `pip install scikit-learn tqdm`.
"""

import math

from sklearn.datasets import load_digits
from tqdm import trange

import strida as sd
from strida import Array, nn, random

Weights = dict[str, Array]

EPOCHS, BATCH, RATE = 20, 32, 3e-3
HELD_OUT = 360


def initial_weights(key: Array) -> Weights:
    shapes = {"conv1": (16, 1, 3, 3), "conv2": (32, 16, 3, 3), "dense": (10, 32 * 4 * 4)}
    weights = {}
    for (name, shape), own in zip(shapes.items(), random.split(key, len(shapes)), strict=True):
        weights[name] = random.normal(own, shape, dtype=sd.float32) * math.sqrt(2 / math.prod(shape[1:]))
        weights[f"{name}_bias"] = sd.zeros(shape[0], dtype=sd.float32)
    return weights


def logits(weights: Weights, images: Array) -> Array:
    x = nn.relu(nn.conv(images, weights["conv1"], weights["conv1_bias"], padding=1))
    x = nn.relu(nn.conv(x, weights["conv2"], weights["conv2_bias"], padding=1))
    return nn.max_pool(x, 2).reshape(len(x), -1) @ weights["dense"].T + weights["dense_bias"]


def loss(weights: Weights, images: Array, labels: Array) -> Array:
    return nn.cross_entropy(logits(weights, images), labels)


class Adam:
    """Kingma and Ba's optimiser. It writes the weights in place."""

    def __init__(self, weights: Weights) -> None:
        self.weights, self.steps = weights, 0
        self.moments = {name: (sd.zeros_like(weight), sd.zeros_like(weight)) for name, weight in weights.items()}

    def step(self, gradients: Weights, rate: float) -> None:
        self.steps += 1
        for name, (mean, square) in self.moments.items():
            mean += 0.1 * (gradients[name] - mean)
            square += 0.001 * (gradients[name] ** 2 - square)
            size = sd.sqrt(square / (1 - 0.999**self.steps)) + 1e-8
            self.weights[name] -= rate / (1 - 0.9**self.steps) * mean / size


def main(seed: int = 0) -> float:
    digits = load_digits()
    images = sd.asarray(digits.images[:, None] / 16, dtype=sd.float32)
    labels = sd.asarray(digits.target)
    split_key, weights_key, *epoch_keys = random.split(random.key(seed), 2 + EPOCHS)
    order = random.permutation(split_key, len(images))
    unseen, seen = order[:HELD_OUT], order[HELD_OUT:]

    weights = initial_weights(weights_key)
    optimiser, loss_and_gradients = Adam(weights), sd.value_and_grad(loss)
    for epoch in (bar := trange(EPOCHS, unit="epoch")):
        shuffled, losses = seen[random.permutation(epoch_keys[epoch], len(seen))], []
        for start in range(0, len(seen), BATCH):
            batch = shuffled[start : start + BATCH]
            value, gradients = loss_and_gradients(weights, images[batch], labels[batch])
            optimiser.step(gradients, RATE * (1 - epoch / EPOCHS))
            losses.append(value)
        bar.set_postfix(loss=f"{sd.stack(losses).mean():.4f}")

    accuracy = float(sd.mean(logits(weights, images[unseen]).argmax(axis=1) == labels[unseen]))
    print(f"{accuracy:.1%} of {HELD_OUT} unseen digits are right")
    return accuracy


if __name__ == "__main__":
    main()
