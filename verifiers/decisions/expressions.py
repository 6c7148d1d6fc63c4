"""The expressions of a YAML eval. They are checked whole when the file is read, and run without `eval`."""

import ast
import itertools
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any

from evx.core.errors import suggestion

Names = Mapping[str, Collection[str] | None]  # A choice's options, or None for a number.
Expression = Callable[[Mapping[str, Any]], Any]
CHOICE_FIELDS = ("choice", "probability", "confidence")
_MAX_CHARACTERS = 2000
_ARITHMETIC: Mapping[type, Any] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.Mod: operator.mod, ast.Pow: operator.pow, ast.FloorDiv: operator.floordiv,
}  # fmt: skip
_SIGNS: Mapping[type, Any] = {ast.USub: operator.neg, ast.UAdd: operator.pos}
_COMPARISONS: Mapping[type, Any] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge, ast.In: lambda a, b: a in b, ast.NotIn: lambda a, b: a not in b,
}  # fmt: skip
_FUNCTIONS: Mapping[str, Any] = {each.__name__: each for each in (min, max, abs, round, len, float, int, bool)}
_WORDS = {"true": True, "false": False}


def compiled(source: object, names: Names, *, condition: bool = False) -> Expression:
    """Raises a ValueError for anything that could not run, and for a name or an option that does not exist."""
    if not isinstance(source, str | int | float) or len(text := " ".join(str(source).split())) > _MAX_CHARACTERS:
        raise ValueError(f"must be an expression of at most {_MAX_CHARACTERS:,} characters")
    try:
        compiler, node = _Compiler(names), ast.parse(text, mode="eval").body
        return compiler.condition(node) if condition else compiler.value(node)
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"is no expression: {getattr(error, 'msg', 'it is nested too deeply')}") from None


class _Compiler:
    def __init__(self, names: Names) -> None:
        self.names = names

    def condition(self, node: ast.expr) -> Expression:
        """To Python, a probability of 0.01 is as true as one of 0.99."""
        found = self.value(node)
        if self._is_always_true(node):
            text = ast.unparse(node)[:80]
            example = f"{text} == 'an option'" if _part(node)[1] == "choice" else f"{text} >= 0.5"
            raise ValueError(f'takes "{text}" as true or false, so it would always hold. Compare it: {example}')
        return found

    def value(self, node: ast.expr) -> Expression:
        match node:
            case ast.Constant(value=constant):
                return lambda _: constant
            case ast.Name(id=name):
                return self._name(name)
            case ast.Attribute(value=ast.Name(id=name), attr=field):
                return self._field(name, field)
            case ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=str(field))):
                return self._field(name, field)
            case ast.Subscript(value=ast.Name(id=name), slice=key) if self.names.get(name):
                which = self.value(key)
                return lambda values: values[name][which(values)]
            case ast.Subscript(value=whole, slice=key):
                return self._applied(operator.getitem, whole, key)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return self._applied(lambda *found: list(found), *items)
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _ARITHMETIC:
                work = _ARITHMETIC[type(sign)]  # On floats, which cannot grow without bound.
                return self._applied(lambda a, b: work(float(a), float(b)), left, right)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                holds = self.condition(operand)
                return lambda values: not holds(values)
            case ast.UnaryOp(op=prefix, operand=operand) if type(prefix) in _SIGNS:
                return self._applied(_SIGNS[type(prefix)], operand)
            case ast.BoolOp(op=joint, values=parts):
                return self._joined(isinstance(joint, ast.Or), [self.condition(part) for part in parts])
            case ast.IfExp(test=test, body=body, orelse=other):
                condition, then, otherwise = self.condition(test), self.value(body), self.value(other)
                return lambda values: then(values) if condition(values) else otherwise(values)
            case ast.Compare(ops=signs) if all(type(each) in _COMPARISONS for each in signs):
                return self._compared(node)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                if name not in _FUNCTIONS:
                    raise ValueError(f'calls "{name}", which is no function. {suggestion(name, _FUNCTIONS)}')
                return self._applied(_FUNCTIONS[name], *arguments)
        raise ValueError(f'cannot hold "{ast.unparse(node)[:80]}"')

    def _name(self, name: str) -> Expression:
        if name in _WORDS and name not in self.names:
            return lambda _: _WORDS[name]
        if name not in self.names:
            raise ValueError(f'names "{name}", which is no question. {suggestion(name, self.names)}')
        if self.names[name]:
            raise ValueError(f"needs a part of the choice {name}, such as {name}.choice")
        return operator.itemgetter(name)

    def _field(self, name: str, field: str) -> Expression:
        if not (options := self.names.get(name)):
            self._name(name)
            raise ValueError(f"names {name}.{field}, but {name} is a number")
        if field not in (known := [*options, *CHOICE_FIELDS]):
            raise ValueError(f'names {name}.{field}, but "{field}" is no option. {suggestion(field, known)}')
        return lambda values: values[name][field]

    def _applied(self, work: Callable[..., Any], *nodes: ast.expr) -> Expression:
        parts = [self.value(node) for node in nodes]
        return lambda values: work(*(part(values) for part in parts))

    def _joined(self, stop_at: bool, parts: list[Expression]) -> Expression:
        def run(values: Mapping[str, Any]) -> Any:
            for part in parts:
                if bool(found := part(values)) is stop_at:
                    break
            return found

        return run

    def _compared(self, node: ast.Compare) -> Expression:
        """A misspelt option, or a value that a share never has, would make a rule that never holds."""
        sides = [node.left, *node.comparators]
        tests = [_COMPARISONS[type(sign)] for sign in node.ops]
        found = self._applied(lambda *found: all(test(*found[n : n + 2]) for n, test in enumerate(tests)), *sides)
        for side, other in itertools.chain(itertools.pairwise(sides), itertools.pairwise(sides[::-1])):
            name, field = _part(side)
            for given in self._constants(other):
                if field == "choice" and given not in (options := self.names[name] or ()):
                    raise ValueError(f'compares with "{given}", which is no option. {suggestion(str(given), options)}')
                if self._is_share(side) and not (type(given) in (int, float) and 0 <= given <= 1):
                    level = f" Its level is {name}_level." * (f"{name}_level" in self.names)
                    raise ValueError(f"compares {ast.unparse(side)}, a number from 0 to 1, with {given!r}.{level}")
        return found

    def _constants(self, node: ast.expr) -> list[Any]:
        if isinstance(node, ast.List | ast.Tuple):
            return [found for each in node.elts for found in self._constants(each)]
        if isinstance(node, ast.Name) and node.id not in self.names:
            return [_WORDS[node.id]]
        return [node.value] if isinstance(node, ast.Constant) else []

    def _is_share(self, node: ast.expr) -> bool:
        name, field = _part(node)
        is_level = name.endswith("_level") and name.removesuffix("_level") in self.names
        return name in self.names and field != "choice" and not is_level

    def _is_always_true(self, node: ast.expr) -> bool:
        match node:
            case ast.Constant(value=constant):
                return isinstance(constant, str | float)
            case ast.BinOp(left=left, right=right) | ast.IfExp(body=left, orelse=right):
                return self._is_always_true(left) or self._is_always_true(right)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=operand):
                return self._is_always_true(operand)
            case ast.Call(func=ast.Name(id="min" | "max" | "abs" | "float" | "bool"), args=arguments):
                return any(map(self._is_always_true, arguments))
        return isinstance(node, ast.List | ast.Tuple) or self._is_share(node) or _part(node)[1] == "choice"


def _part(node: ast.expr) -> tuple[str, str]:
    """The question that a node reads, and which part of it."""
    match node:
        case ast.Attribute(value=ast.Name(id=name), attr=field):
            return name, field
        case ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=str(field))):
            return name, field
        case ast.Name(id=name) | ast.Subscript(value=ast.Name(id=name)):
            return name, ""
    return "", ""
