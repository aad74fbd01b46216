"""Records what MiniSom computes, for crates/leukos-som/tests/minisom.rs to compare with."""

import json
from pathlib import Path

import numpy as np
from minisom import MiniSom

OUTPUT = Path(__file__).parents[1] / "crates/leukos-som/tests/values/minisom.json"
# Odd and even sides, and one lattice wider than the neighbourhood's reach.
CASES = [((5, 4), 3, 1.0, 1.0), ((4, 7), 6, 2.0, 0.5), ((23, 3), 2, 1.0, 1.0)]


def rounded(values: np.ndarray) -> list[float]:
    return [round(float(value), 7) for value in values.ravel()]


def case(shape: tuple[int, int], dimensions: int, sigma: float, rate: float) -> dict[str, object]:
    random = np.random.default_rng(dimensions)
    rows = random.random((40, dimensions)).round(3)
    start = random.random((*shape, dimensions)).round(3)
    order = random.integers(0, len(rows), 150)
    som = MiniSom(*shape, dimensions, sigma=sigma, learning_rate=rate, topology="hexagonal")
    som.get_weights()[:] = start
    for step, index in enumerate(order):
        som.update(rows[index], som.winner(rows[index]), step, len(order))
    return {
        "shape": shape,
        "sigma": sigma,
        "rate": rate,
        "rows": rounded(rows),
        "start": rounded(start),
        "order": order.tolist(),
        "weights": rounded(som.get_weights()),
        "winners": [int(np.ravel_multi_index(som.winner(row), shape)) for row in rows],
        "errors": rounded(np.linalg.norm(rows - som.quantization(rows), axis=1)),
    }


if __name__ == "__main__":
    OUTPUT.write_text(json.dumps([case(*settings) for settings in CASES], separators=(",", ":")) + "\n")
