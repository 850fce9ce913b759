"""What is timed. Each workload returns its step, whose result shows that the work was the same."""

from collections.abc import Callable

import torch
from torch import nn

Step = Callable[[], float]

BATCH = 32
MIB = 1 << 20


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(outputs),
    ]


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *convolution(inputs, width, 1),
            nn.ReLU(inplace=True),
            *convolution(width, width, 3, stride),
            nn.ReLU(inplace=True),
            *convolution(width, 4 * width, 1),
        )
        reshapes = stride != 1 or inputs != 4 * width
        self.shortcut = nn.Sequential(*convolution(inputs, 4 * width, 1, stride) * reshapes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.branch(x).add_(self.shortcut(x)).relu_()


def resnet50() -> nn.Module:
    """Version 1.5, with random weights. It works in place wherever it can, which favours glibc."""
    layers = [*convolution(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    inputs = 64
    for width, blocks, stride in (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2):
        for block in range(blocks):
            layers.append(Bottleneck(inputs, width, stride if block == 0 else 1))
            inputs = 4 * width
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))
    assert sum(parameter.numel() for parameter in model.parameters()) == 25_557_032
    return model


def resnet_inference() -> Step:
    model, images = resnet50().eval(), torch.randn(BATCH, 3, 224, 224)

    def step() -> float:
        with torch.inference_mode():
            return float(model(images).sum())

    return step


def resnet_training() -> Step:
    model, images = resnet50(), torch.randn(BATCH, 3, 224, 224)
    labels = torch.randint(1000, (BATCH,))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    def step() -> float:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    return step


def elementwise() -> Step:
    x, y = torch.rand(128 * MIB // 4), torch.rand(128 * MIB // 4)
    return lambda: float(((x * y + 1).relu() * (x - y)).sum())


def growing() -> Step:
    """No size repeats within a step, as in a cache of keys and values."""

    def step() -> float:
        cache = torch.empty(0)
        for _ in range(64):
            cache = torch.cat([cache, torch.rand(2 * MIB // 4)])
        return float(cache.sum())

    return step


WORKLOADS: dict[str, Callable[[], Step]] = {
    "resnet-inference": resnet_inference,
    "resnet-training": resnet_training,
    "elementwise": elementwise,
    "growing": growing,
}
