"""Plain arithmetic over other parameters."""

import ast
import math
import operator
from collections.abc import Callable
from functools import cache

from simpleeval import SimpleEval

from sweeplaw.core.errors import InvalidInput
from sweeplaw_trainers.contract.runs import Config

_FUNCTIONS: dict[str, Callable[..., float]] = {
    # Python's own two-argument round can be made to compute a huge power of ten.
    "round": lambda value: round(value),
    "floor": math.floor,
    "ceil": math.ceil,
    "abs": abs,
    "min": min,
    "max": max,
    "sqrt": math.sqrt,
    "exp": math.exp,
    "log": math.log,
    "log2": math.log2,
    "log10": math.log10,
}
_OPERATORS: dict[type[ast.AST], Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    # A float power overflows at once, where an integer one would compute for hours.
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_COMPARISONS: dict[type[ast.AST], Callable[..., float]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_STRUCTURE = (ast.BinOp, ast.UnaryOp, ast.Name, ast.Load, *_OPERATORS)
_ALLOWED = f"use numbers, other parameters, + - * / // % ** and {', '.join(_FUNCTIONS)}"


class Formula:
    """A checked expression. `field` says where in the spec it stands. A comparison is 1 where it holds."""

    def __init__(self, field: str, text: str, *, compares: bool = False) -> None:
        self.field, self.text = field, text.strip()
        try:
            self._tree = ast.parse(self.text, mode="eval").body
        except SyntaxError, ValueError:
            raise InvalidInput(field, f"{text!r} cannot be read; {_ALLOWED}") from None
        sides = _compared(field, self.text, self._tree) if compares else [self._tree]
        nodes = [node for side in sides for node in ast.walk(side)]
        if not all(map(_is_arithmetic, nodes)):
            raise InvalidInput(field, f"{text!r} is not plain arithmetic; {_ALLOWED}")
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        self.inputs = sorted({n.id for n in nodes if isinstance(n, ast.Name) and n not in called})
        self._evaluator = SimpleEval(operators=_OPERATORS | _COMPARISONS, functions=_FUNCTIONS)
        self._evaluate = cache(self._compute)

    def __call__(self, point: Config) -> float:
        if absent := [name for name in self.inputs if name not in point]:
            raise InvalidInput(
                self.field, f"{self.text!r} needs {absent[0]}, which does not apply at every point"
            )
        for name in self.inputs:
            if not isinstance(point[name], int | float):
                raise InvalidInput(self.field, f"{name} is {point[name]!r:.80}, not a number")
        return self._evaluate(*(point[name] for name in self.inputs))

    def _compute(self, *values: object) -> float:
        names = dict(zip(self.inputs, values, strict=True))
        self._evaluator.names = names
        try:
            result = float(self._evaluator.eval(self.text, previously_parsed=self._tree))
            if not math.isfinite(result):
                raise OverflowError("the result is too large")
        except (ArithmeticError, ValueError, TypeError) as error:
            where = "".join(f" at {name} = {value}" for name, value in names.items())
            raise InvalidInput(self.field, f"{self.text!r} has no value{where}: {error}") from None
        return result


def _compared(field: str, text: str, tree: ast.expr) -> list[ast.expr]:
    if not (isinstance(tree, ast.Compare) and all(type(each) in _COMPARISONS for each in tree.ops)):
        raise InvalidInput(field, f"{text!r} must compare numbers with <, <=, > or >=")
    return [tree.left, *tree.comparators]


def _is_arithmetic(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and node.func.id in _FUNCTIONS
    if isinstance(node, ast.Constant):
        return type(node.value) in (int, float)
    return isinstance(node, _STRUCTURE)
