"""The first paper: fit a map on good cells, and flag defocus, noise, doublets and debris in simulated captures."""

import sys
from pathlib import Path

import leukos

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "phase-example")
leukos.simulate(folder / "good.tif", cells=2000, faults=0, seed=1)
leukos.simulate(folder / "mixed.tif", cells=1000, faults=0.3, seed=2)
good, mixed = leukos.measure(folder / "good.tif"), leukos.measure(folder / "mixed.tif")

for preset in ["paper", "default"]:
    detector = leukos.SomDetector(preset).fit(good)
    verdicts = detector.screen(mixed)
    print(f"{preset}: {verdicts.outlier.sum()} of {len(mixed)} objects flagged, of which 300 have a fault")

print(verdicts.reason.str.split("; ").str[0].value_counts().head())
detector.plot(mixed, output=folder / "map.png")
detector.save(folder / "detector.safetensors")
run = leukos.analyze(folder / "mixed.tif", folder / "run", detector=folder / "detector.safetensors")
print(f"Now try: leukos review {run}")
