"""Generates nested ifs in double with m2cgen, behind the standard header.

m2cgen receives the imported forest instead of the estimator, so its code has the exact thresholds, the NaN routing,
the preprocessing and the model types that m2cgen's own readers lack.
"""

import math
from collections.abc import Sequence
from typing import Any

from m2cgen import ast
from m2cgen.interpreters import CInterpreter

from owc_embed.backends.c.forest.generate import ForestCode, describe_forest
from owc_embed.backends.c.forest.sets import Comparison, build_comparison_tree
from owc_embed.backends.c.model import render_model_files
from owc_embed.backends.c.options import CodegenOptions
from owc_embed.common.errors import UnsupportedError
from owc_embed.ir.forest import Forest
from owc_embed.ir.ranked import RankedForest, RankedTree, RankTest

MAX_DEPTH = 100  # m2cgen recurses, and compilers limit nesting
MAX_COMPARES = 60_000
_BELOW_FLOAT32 = -1e300  # replaces a threshold of -inf, which would need math.h


def generate_m2cgen_c(forest: Forest, ranked: RankedForest, options: CodegenOptions) -> ForestCode:
    name = options.name
    pairs = list(zip(forest.trees, ranked.trees, strict=True))
    compares = sum(tree.values.shape[1] * len(test.edges) for tree, shape in pairs for test in shape.tests)
    if compares > MAX_COMPARES:
        raise UnsupportedError(
            f"m2cgen would generate {compares:,} comparisons; the compile-time limit is {MAX_COMPARES:,}. "
            "Use the default engine."
        )
    lowering = _Lowering(ranked)
    functions = []
    for margin, base in enumerate(forest.base):
        terms = [
            lowering.lower_tree(shape, tree.values[shape.leaves, margin - tree.first_margin].tolist(), shape.root)
            for tree, shape in pairs
            if tree.margins.start <= margin < tree.margins.stop
        ]
        functions.append(_render_function(name, f"margin{margin}", _sum_terms([ast.NumVal(base), *terms])))
    if ranked.guards:
        violations = [lowering.lower_split(guard, ast.NumVal(0), ast.NumVal(1)) for guard in ranked.guards]
        functions.append(_render_function(name, "count_violations", _sum_terms(violations)))
    summary = describe_forest(ranked, "m2cgen's nested ifs")
    values = {"functions": functions, "guards": ranked.guards, "link": forest.link}
    files = render_model_files("forest/m2cgen.c.j2", options, forest.signature, summary, [], **values)
    return ForestCode(files, summary, is_long=True)


def _render_function(name: str, suffix: str, expression: Any) -> str:
    return "static " + _OrderedInterpreter(name, suffix).interpret(expression).strip()


class _OrderedInterpreter(CInterpreter):
    """Wraps each comparison of an input in NAME_ORDERED, so that it is false for NaN under -ffinite-math-only too."""

    def __init__(self, name: str, suffix: str) -> None:
        super().__init__(function_name=f"{name}_{suffix}")
        self._macro = f"{name.upper()}_ORDERED"

    def interpret_comp_expr(self, expr: Any, **kwargs: Any) -> Any:
        comparison = super().interpret_comp_expr(expr, **kwargs)
        if not isinstance(expr.left, ast.FeatureRef):
            return comparison
        return f"{self._macro}({self.interpret_feature_ref(expr.left)}, {comparison})"


def _sum_terms(terms: Sequence[Any]) -> Any:
    half = len(terms) // 2
    return (
        ast.BinNumExpr(_sum_terms(terms[:half]), _sum_terms(terms[half:]), ast.BinNumOpType.ADD) if half else terms[0]
    )


class _Lowering:
    def __init__(self, ranked: RankedForest) -> None:
        self._features = ranked.features

    def lower_tree(self, shape: RankedTree, values: list[float], node: int, depth: int = 0) -> Any:
        if node < 0:
            return ast.NumVal(values[~node])
        if depth == MAX_DEPTH:
            raise UnsupportedError(f"m2cgen supports a tree depth of at most {MAX_DEPTH}. Use the default engine.")
        left, right = (
            self.lower_tree(shape, values, child, depth + 1) for child in (shape.left[node], shape.right[node])
        )
        return self.lower_split(shape.tests[node], left, right)

    def lower_split(self, test: RankTest, left: Any, right: Any) -> Any:
        if test.is_set:
            goes_left = self._lower_set_search(build_comparison_tree(test))
            return ast.IfExpr(ast.CompExpr(goes_left, ast.NumVal(0), ast.CompOpType.GT), left, right)
        return self._lower_comparison(test, left, right)

    def _lower_set_search(self, compare: Comparison | bool) -> Any:
        if isinstance(compare, bool):
            return ast.NumVal(int(compare))
        return self._lower_comparison(
            compare.test, self._lower_set_search(compare.left), self._lower_set_search(compare.right)
        )

    def _lower_comparison(self, test: RankTest, left: Any, right: Any) -> Any:
        """Lowers a single-threshold `test`. A comparison with NaN is false, so NaN takes the else branch."""
        feature = self._features[test.feature]
        (edge,) = test.edges
        x = ast.FeatureRef(feature.input)
        if not 0 <= edge < len(feature.cuts):
            numbers = left if edge >= 0 else right
            missing = left if test.missing_left else right
            return ast.IfExpr(ast.CompExpr(x, x, ast.CompOpType.EQ), numbers, missing)
        threshold = float(feature.cuts[edge])
        value = ast.NumVal(threshold if math.isfinite(threshold) else _BELOW_FLOAT32)
        if test.missing_left:
            return ast.IfExpr(ast.CompExpr(x, value, ast.CompOpType.GT), right, left)
        return ast.IfExpr(ast.CompExpr(x, value, ast.CompOpType.LTE), left, right)
