"""The second paper: outline stained cells, name them, and adapt the model to another laboratory.

Usage: adapt_to_a_laboratory.py CELLS [MODEL], where CELLS has a folder of pictures for each class.
"""

import random
import sys
from pathlib import Path

import numpy as np

import leukos

files = sorted(path for path in Path(sys.argv[1]).glob("*/[!.]*") if path.suffix.lower() in (".jpg", ".png", ".bmp"))
random.Random(0).shuffle(files)
own, others = files[: min(100, len(files) // 2)], files[min(100, len(files) // 2) :][:200]

mask = np.asarray(leukos.segment(own[0], crops=True))
print(f"In {own[0].name} the nucleus covers {(mask == 255).sum() / (mask > 0).sum():.0%} of the cell.")
print(leukos.classify(own[:5])[["source", "class", "confidence", "nucleus_solidity", "roc_area_px"]])

output = sys.argv[2] if len(sys.argv) > 2 else "adapted.safetensors"
adapted = leukos.train(own, output, labels=[file.parent.name for file in own], from_model="built-in", epochs=4)
for name, model in [("built-in", None), ("adapted", adapted)]:
    results = leukos.evaluate(others, labels=[file.parent.name for file in others], model=model)
    print(f"{name}: {results.accuracy.item():.1%} of {len(others)} other cells")
