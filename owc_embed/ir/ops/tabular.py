"""The operators of tabular preprocessing, kernel models and nearest neighbours. All are float only."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from owc_embed.ir.ops.base import ArraySpec, Matrix, Operator, Shape, Size, Vector

_MAX_EXPONENT = 1000


def compute_distances(x: NDArray, points: NDArray, metric: str) -> NDArray:
    """Returns the (rows, points) distances. Euclidean distances are squared."""
    total = np.zeros((len(x), len(points)), x.dtype)
    exponent = 2 if metric == "euclidean" else 1
    for column, coordinates in zip(x.T, points.astype(x.dtype).T, strict=True):
        differences = np.abs(column[:, None] - coordinates)
        total = np.maximum(total, differences) if metric == "chebyshev" else total + differences**exponent
    return total


@dataclass(frozen=True, eq=False)
class Impute(Operator):
    """Replaces each value that is NaN or equals its marker by its fill value."""

    markers: Annotated[NDArray[np.float64], ArraySpec(must_be_finite=False)]
    fills: Annotated[NDArray[np.float64], ArraySpec()]

    def infer_shape(self, *shapes: Shape) -> Shape | None:
        (shape,) = shapes
        return shape if self.markers.shape == self.fills.shape == shape else None

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        return np.where(np.isnan(x) | (x == self.markers.astype(x.dtype)), self.fills.astype(x.dtype), x)


@dataclass(frozen=True, eq=False)
class Lookup(Operator):
    """Maps one value to a row of `table`: encoders and indicators.

    `table` has a row for each of `keys`, which match exactly, then one for all other numbers and one for NaN.
    """

    keys: Annotated[NDArray[np.float32], ArraySpec(1, ("<f4",))]
    table: Matrix

    def infer_shape(self, *shapes: Shape) -> Shape | None:
        return self.table.shape[1:] if shapes[0] == (1,) and len(self.table) == len(self.keys) + 2 else None

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        matches = np.hstack([x == self.keys, ~np.isnan(x), np.isnan(x)])
        return self.table.astype(x.dtype)[matches.argmax(axis=1)]


@dataclass(frozen=True, eq=False)
class Monomials(Operator):
    """Output i is the product over j of x[j] ** powers[i, j]."""

    powers: Annotated[NDArray[np.int64], ArraySpec(2, ("<i8",))]

    def infer_shape(self, *shapes: Shape) -> Shape | None:
        return self.powers.shape[:1] if self.powers.shape[1:] == shapes[0] else None

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        # Multiplies in the order of the generated C, so that both round identically.
        products = np.ones((len(x), len(self.powers)), x.dtype)
        for column, powers in zip(x.T, self.powers.T, strict=True):
            for exponent in range(powers.max()):
                products[:, powers > exponent] *= column[:, None]
        return products

    def is_well_formed(self, *shapes: Shape) -> bool:
        return bool(((self.powers >= 0) & (self.powers <= _MAX_EXPONENT)).all())


@dataclass(frozen=True, eq=False)
class KernelSum(Operator):
    """coefficients @ kernel(vectors, x) + intercept: support vector machines, kernel ridge and RBF networks.

    rbf: exp(−γ‖x − v‖²); laplacian: exp(−γ‖x − v‖₁); poly: (γ x·v + coef0)^degree; sigmoid: tanh(γ x·v + coef0).
    """

    kind: Literal["rbf", "laplacian", "poly", "sigmoid"]
    vectors: Matrix  # (n, inputs)
    gammas: Vector  # (n,), or (1,) if shared
    coefficients: Matrix  # (outputs, n)
    intercept: Vector
    coef0: float = 0.0
    degree: Annotated[int, Field(ge=1, le=_MAX_EXPONENT)] = 1

    def infer_shape(self, *shapes: Shape) -> Shape | None:
        vector_count = len(self.vectors)
        fits = self.vectors.shape[1:] == shapes[0] and self.coefficients.shape == (len(self.intercept), vector_count)
        return self.intercept.shape if fits and len(self.gammas) in (1, vector_count) else None

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        return self._evaluate_kernel(x) @ self.coefficients.astype(x.dtype).T + self.intercept.astype(x.dtype)

    def is_well_formed(self, *shapes: Shape) -> bool:
        return len(self.vectors) > 0 and bool((self.gammas >= 0).all())

    def _evaluate_kernel(self, x: NDArray) -> NDArray:
        gammas = self.gammas.astype(x.dtype)
        if self.kind in ("rbf", "laplacian"):
            metric = "euclidean" if self.kind == "rbf" else "manhattan"
            return np.exp(-gammas * compute_distances(x, self.vectors, metric))
        products = gammas * (x @ self.vectors.astype(x.dtype).T) + self.coef0
        return products**self.degree if self.kind == "poly" else np.tanh(products)


@dataclass(frozen=True, eq=False)
class Neighbours(Operator):
    """The mean of the `targets` of the `k` nearest `points`. Ties go to the lower index.

    With `by_distance`, the weights are 1 / distance, and any points at distance 0 share all the weight.
    """

    points: Matrix  # (n, inputs)
    targets: Matrix  # (n, outputs); one-hot for a classifier
    k: Size
    metric: Literal["euclidean", "manhattan", "chebyshev"] = "euclidean"
    by_distance: bool = False

    def infer_shape(self, *shapes: Shape) -> Shape | None:
        fits = self.points.shape[1:] == shapes[0] and 1 <= self.k <= len(self.points) == len(self.targets)
        return self.targets.shape[1:] if fits else None

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        distances = compute_distances(x, self.points, self.metric)
        nearest = np.argsort(distances, axis=1, kind="stable")[:, : self.k]
        distances = np.take_along_axis(distances, nearest, axis=1)
        weights = np.ones_like(distances)
        if self.by_distance:
            reciprocals = 1 / (np.sqrt(distances) if self.metric == "euclidean" else distances)
            weights = np.where(distances[:, :1] == 0, distances == 0, reciprocals)
        sums = np.einsum("nk,nko->no", weights, self.targets.astype(x.dtype)[nearest])
        return sums / weights.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Votes(Operator):
    """Counts one-against-one wins. The input has a decision for each class pair i < j; if it is positive, i wins."""

    classes: Size

    def infer_shape(self, *shapes: Shape) -> Shape | None:
        return (self.classes,) if shapes[0] == (math.comb(self.classes, 2),) else None

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        first, second = np.transpose(list(combinations(range(self.classes), 2)))
        return np.eye(self.classes, dtype=x.dtype)[np.where(x > 0, first, second)].sum(axis=1)
