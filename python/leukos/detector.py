"""A self-organizing map as a scikit-learn outlier detector."""

import json
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array, check_random_state

from leukos import _convert, _leukos
from leukos._convert import AnyPath
from leukos.errors import InputError

_OPTICS = ["pixel_size_um", "wavelength_nm"]


@dataclass
class Cells:
    """Rows, and what a table from `measure` says beside them."""

    rows: NDArray[np.float32]
    defocus: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))
    optics: list[list[float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.rows, self.defocus = (_convert.contiguous(array, np.float32) for array in (self.rows, self.defocus))

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        # An array that has come over the network may be unaligned.
        return type(self), (self.rows, self.defocus, self.optics)

    @classmethod
    def of(cls, table: Any, names: Sequence[str] | None) -> Self:
        """A DataFrame's columns are found by `names`, and any other table's by position."""
        if names is None or not _is_named(table):
            is_ready = type(table) is np.ndarray and table.dtype == np.float32 and table.ndim == 2 and table.size
            gapped = _convert.contiguous(table, np.float32) if np.ma.isMaskedArray(table) else table
            return cls(table if is_ready else check_array(gapped, ensure_all_finite=False))
        if missing := [name for name in names if name not in table.columns]:
            raise InputError(f"X has no column named {missing[0]}\n  its columns are: {', '.join(table.columns)}")
        cells = cls(table[list(names)].to_numpy(np.float32, na_value=np.nan))
        if "defocus_score" in table.columns:
            cells.defocus = _convert.contiguous(
                table["defocus_score"].to_numpy(np.float32, na_value=np.nan), np.float32
            )
        if all(name in table.columns for name in _OPTICS):
            cells.optics = table[_OPTICS].dropna().drop_duplicates().to_numpy(float).tolist()
        return cells


def _is_named(table: object) -> bool:
    return isinstance(table, pd.DataFrame) and all(isinstance(name, str) for name in table.columns)


def numbered(count: int) -> list[str]:
    """The names that the command gives to the columns of an array."""
    return [f"column_{number + 1}" for number in range(count)]


class Figure:
    """An SVG figure, which a notebook shows."""

    def __init__(self, svg: str) -> None:
        self.svg = svg

    def _repr_svg_(self) -> str:
        return self.svg


class SomDetector(OutlierMixin, BaseEstimator):
    """Flags rows that lie far from every node of a self-organizing map.

    Each parameter is the option of `leukos som fit` of its name, and `None` takes the preset's value.

    Parameters
    ----------
    preset : "default" or "paper"
    shape : (columns, rows) of nodes; by default about 5√rows nodes
    epochs : passes over the rows
    scaling : "none", "minmax", "standard" or "whiten"
    false_rejection : the share of good rows that may be flagged; 0.01 by default
    threshold : "held-out", "two-sigma" or "node-mad"
    topology : "hexagonal" or "rectangular"
    toroidal : whether opposite edges touch
    neighbourhood : "gaussian", "bubble", "triangle" or "mexican-hat"
    distance : "euclidean", "manhattan", "cosine" or "chebyshev"
    algorithm : "mini-batch", "online" or "batch"
    sigma, learning_rate : their first values
    keep_strays : take every row as normal, however far it lies beyond the others
    columns : a DataFrame's columns to use; by default its measurements, and never ids, positions, times or labels
    random_state : decides the order of rows

    Attributes
    ----------
    weights_ : (columns, rows, features), the nodes in the data's own units
    distance_map_, hits_ : (columns, rows), each node's mean distance to its neighbours, and the rows that it won
    node_labels_ : (columns, rows), each node's most frequent label, if `fit` was given any
    threshold_ : the error above which a row is an outlier
    offset_ : -1, since `score_samples` is the error over that threshold, negated
    n_features_in_, feature_names_in_ : the columns that are used

    Examples
    --------
    >>> angles = np.arange(500.0)
    >>> ring = np.column_stack([np.sin(angles), np.cos(angles)])
    >>> SomDetector().fit(ring).predict([[0, 1], [0, 0]])
    array([ 1, -1])
    """

    def __init__(
        self,
        preset: str = "default",
        *,
        shape: tuple[int, int] | None = None,
        epochs: int | None = None,
        scaling: str | None = None,
        false_rejection: float | None = None,
        threshold: str | None = None,
        topology: str | None = None,
        toroidal: bool = False,
        neighbourhood: str | None = None,
        distance: str | None = None,
        algorithm: str | None = None,
        sigma: float | None = None,
        learning_rate: float | None = None,
        keep_strays: bool = False,
        columns: Sequence[str] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.preset = preset
        self.shape = shape
        self.epochs = epochs
        self.scaling = scaling
        self.false_rejection = false_rejection
        self.threshold = threshold
        self.topology = topology
        self.toroidal = toroidal
        self.neighbourhood = neighbourhood
        self.distance = distance
        self.algorithm = algorithm
        self.sigma = sigma
        self.learning_rate = learning_rate
        self.keep_strays = keep_strays
        self.columns = columns
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _words(self) -> list[str]:
        options = self.get_params(deep=False)
        seed, _ = options.pop("random_state"), options.pop("columns")
        return _convert.words(
            **options, seed=seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31)
        )

    def _pick(self, table: Any) -> list[str] | None:
        """The columns to fit on; `None` for a table without names."""
        if not _is_named(table):
            if self.columns is not None:
                raise InputError("X has no column names for columns= to choose from\n  give a DataFrame")
            return None
        if self.columns is not None:
            return list(self.columns)
        numeric = list(table.select_dtypes(["number", "bool"]).columns)
        return _leukos.pick_measurements(numeric, self._words()) or numeric or list(table.columns)

    def _adopt(self, core: _leukos.Detector, named: bool) -> Self:
        self._core, self.n_features_in_, self.threshold_, self.offset_ = (
            core,
            len(core.columns()),
            core.threshold(),
            -1.0,
        )
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array(core.columns(), object)
        return self

    @property
    def _fitted(self) -> _leukos.Detector:
        if "_core" not in vars(self):
            raise NotFittedError("This SomDetector is not fitted yet: call fit first.")
        return self._core

    def _cells(self, table: Any) -> Cells:
        names = self._fitted.columns()
        cells = Cells.of(table, names if hasattr(self, "feature_names_in_") else None)
        if cells.rows.shape[1] != len(names):
            raise InputError(
                f"X has {cells.rows.shape[1]} features, but SomDetector is expecting {len(names)} features as input"
            )
        return cells

    def fit(self, X: ArrayLike, y: object = None, labels: Iterable[object] | None = None) -> Self:
        """Fits on rows that are taken as normal. NaN is a missing value. `y` is ignored; `labels` name the nodes."""
        names = self._pick(X)
        cells = Cells.of(X, names)
        if len(cells.rows) == 1:
            raise InputError("X cannot be a reference: it has 1 sample\n  give more, and more varied, normal cells")
        core = _leukos.Detector.fit(names or numbered(cells.rows.shape[1]), cells, _texts(labels, cells), self._words())
        return self._adopt(core, named=names is not None)

    def partial_fit(self, X: ArrayLike, y: object = None, labels: Iterable[object] | None = None) -> Self:
        """Learns further rows. The first call is `fit`, and decides the scaling and the shape."""
        if "_core" not in vars(self):
            return self.fit(X, labels=labels)
        cells = self._cells(X)
        return self._adopt(self._core.continued(cells, _texts(labels, cells)), hasattr(self, "feature_names_in_"))

    def score_samples(self, X: ArrayLike) -> NDArray[np.float64]:
        """The command's `outlier_score`, negated: lower is stranger. It is -inf for a row that cannot be scored."""
        return np.negative(np.frombuffer(self._fitted.scores(self._cells(X)), np.float32), dtype=np.float64)

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        """Negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> NDArray[np.int_]:
        """1 for an inlier, and -1 for an outlier."""
        return np.where(self.score_samples(X) < self.offset_, -1, 1)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean quantization error, negated, which a search over settings with one scaling maximises."""
        return -float(np.nanmean(self.quantization_errors(X), dtype=float))

    def quantization_errors(self, X: ArrayLike) -> NDArray[np.float32]:
        """Each row's distance from its nearest node, in scaled units; NaN where it cannot be scored."""
        return np.frombuffer(self._fitted.errors(self._cells(X)), np.float32)

    def nodes(self, X: ArrayLike) -> NDArray[np.int32]:
        """Each row's nearest node, as a position in the flattened map; -1 where it cannot be scored."""
        return np.frombuffer(self._fitted.nodes(self._cells(X)), np.int32)

    def topographic_error(self, X: ArrayLike) -> float:
        """The share of rows whose two nearest nodes do not touch."""
        return self._fitted.topographic_error(self._cells(X))

    def screen(self, X: ArrayLike) -> pd.DataFrame:
        """The command's five screening columns, with the reason for each outlier, on a DataFrame's index."""
        columns = _convert.frame(self._fitted.screen(self._cells(X)))
        return columns.set_axis(X.index) if isinstance(X, pd.DataFrame) else columns

    def clusters(self, count: int) -> NDArray[np.int_]:
        """Each node's cluster, of `count` by Ward's method, as (columns, rows)."""
        return np.reshape(self._fitted.clusters(count), self._fitted.shape())

    @property
    def weights_(self) -> NDArray[np.float32]:
        return np.frombuffer(self._fitted.prototypes(), np.float32).reshape(*self._fitted.shape(), -1)

    @property
    def distance_map_(self) -> NDArray[np.float32]:
        return np.frombuffer(self._fitted.distance_map(), np.float32).reshape(self._fitted.shape())

    @property
    def hits_(self) -> NDArray[np.uint32]:
        return np.frombuffer(self._fitted.hits(), np.uint32).reshape(self._fitted.shape())

    @property
    def node_labels_(self) -> NDArray[np.object_] | None:
        labels = self._fitted.labels()
        return None if labels is None else np.array(labels, object).reshape(self._fitted.shape())

    def plot(
        self, X: ArrayLike | None = None, labels: Iterable[object] | None = None, output: AnyPath | None = None
    ) -> Figure:
        """The distance map, hits by label, component planes and errors, of `X` or else of the reference.

        `output` also saves it, as .svg, .png or .html.
        """
        with tempfile.TemporaryDirectory() as name:
            detector, table, figure = (Path(name, file) for file in ("detector", "X.csv", "figure.svg"))
            self.save(detector)
            if X is not None:
                cells = self._cells(X)
                rows = pd.DataFrame(cells.rows, columns=self._core.columns())
                (rows if labels is None else rows.assign(label=_texts(labels, cells))).to_csv(table, index=False)
            for path in [figure] if output is None else [figure, Path(output)]:
                _leukos.plot(detector, None if X is None else table, path)
            return Figure(figure.read_text(encoding="utf-8"))

    def save(self, path: AnyPath) -> None:
        """Writes a detector file, which the command reads."""
        self._fitted.save(path)

    @classmethod
    def load(cls, path: AnyPath) -> Self:
        """Reads a detector file, or the detector that screened a run."""
        core = _leukos.Detector.open(path)
        stored, names = json.loads(core.settings()), core.columns()
        rule, named = stored["threshold"], names != numbered(len(names))
        same = [
            "preset",
            "epochs",
            "scaling",
            "topology",
            "toroidal",
            "neighbourhood",
            "algorithm",
            "sigma",
            "learning_rate",
        ]
        return cls(
            **{name: stored[name] for name in same},
            shape=(core.shape()[0], core.shape()[1]),
            false_rejection=rule["false_rejection"] if isinstance(rule, dict) else None,
            threshold=None if isinstance(rule, dict) else rule.replace("_", "-"),
            distance=stored["metric"],
            keep_strays=not stored["trim"],
            columns=names if named else None,
            random_state=stored["seed"],
        )._adopt(core, named)


def _texts(labels: Iterable[object] | None, cells: Cells) -> list[str] | None:
    """A missing label is the empty one."""
    texts = None if labels is None else ["" if pd.isna(label) else str(label) for label in labels]
    if texts is not None and len(texts) != len(cells.rows):
        raise InputError(f"there are {len(cells.rows)} rows and {len(texts)} labels\n  give one label for each")
    return texts
