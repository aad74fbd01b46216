"""From white-blood-cell images to a count that can be checked. For research use.

Each function takes the options of the command of its name, with underscores for hyphens. The command's
notes go to the logger `leukos`, at the level INFO.
"""

import importlib
from typing import TYPE_CHECKING

from leukos import errors
from leukos._leukos import VERSION as __version__

if TYPE_CHECKING:
    from leukos.detector import SomDetector
    from leukos.phase import measure, simulate
    from leukos.runs import Run, analyze
    from leukos.smear import classify, embed, evaluate, segment, train

__all__ = [
    "Run",
    "SomDetector",
    "__version__",
    "analyze",
    "classify",
    "embed",
    "errors",
    "evaluate",
    "measure",
    "segment",
    "simulate",
    "train",
]

# The command starts through this package, and should not wait for pandas and scikit-learn.
_MODULES = {"SomDetector": "detector", "measure": "phase", "simulate": "phase", "Run": "runs", "analyze": "runs"}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'leukos' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"leukos.{_MODULES.get(name, 'smear')}"), name)
        return globals()[name]
