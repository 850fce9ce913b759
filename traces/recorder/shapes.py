"""Seeded batch shapes, and their description in a trace's header."""

import math
import random
from collections.abc import Iterable

Shape = tuple[int, ...]


def lognormal(rng: random.Random, median: float, sigma: float, low: int, high: int) -> int:
    return max(low, min(high, round(rng.lognormvariate(math.log(median), sigma))))


def describe(shapes: Iterable[Shape]) -> str:
    return " ".join("x".join(map(str, shape)) for shape in shapes)
