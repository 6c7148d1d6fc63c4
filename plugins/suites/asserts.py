"""Plain `assert` statements below `evals/`. One that holds is counted, and one that fails shows its values."""

import ast
import contextvars
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from evx.core.text import clip

T = TypeVar("T")
on_held: contextvars.ContextVar[Callable[[str], object] | None] = contextvars.ContextVar("on_held", default=None)
_operands: contextvars.ContextVar[dict[int, object]] = contextvars.ContextVar("operands")


def counted(tree: ast.Module) -> ast.Module:
    _Rewriter().visit(tree)
    return tree


def seen(value: T, side: int) -> T:
    _operands.set({**(_operands.get({}) if side else {}), side: value})
    return value


def truth(value: T) -> T:
    if inspect.isroutine(value) or inspect.isawaitable(value) or inspect.isgenerator(value):
        raise TypeError(f"this assert is given a {type(value).__name__}, so it always holds")
    return value


def finished(value: object) -> None:
    """For a call whose result is thrown away. The checks in a coroutine or a generator would never be made."""
    if inspect.iscoroutine(value) or inspect.isgenerator(value):
        value.close()
        raise TypeError(f"{value.__name__}() is neither awaited nor iterated, so its body never runs")


def held(text: str) -> None:
    if listener := on_held.get():
        listener(text)


def missed(text: str, compared: bool, message: object = None) -> AssertionError:
    error = AssertionError(text if message is None else f"{text}: {message}")
    sides = _operands.get({}) if compared else {}
    error.__dict__["evx_miss"] = text, message, [clip(repr(value), 500) for value in sides.values()]
    return error


class _Rewriter(ast.NodeTransformer):
    def generic_visit(self, node: ast.AST) -> ast.AST:
        return node if isinstance(node, ast.expr) else super().generic_visit(node)

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        if isinstance(node.value, ast.Call):
            node.value = ast.fix_missing_locations(ast.copy_location(_call("finished", node.value), node.value))
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        test, text = node.test, ast.Constant(f"assert {clip(ast.unparse(node.test), 200)}")
        if isinstance(test, ast.Tuple) and test.elts:
            raise SyntaxError("this assert is given a tuple, so it always holds", (None, node.lineno, None, None))
        if compared := isinstance(test, ast.Compare) and len(test.ops) == 1:
            assert isinstance(test, ast.Compare)
            test.left = _call("seen", test.left, ast.Constant(0))
            test.comparators = [_call("seen", test.comparators[0], ast.Constant(1))]
        else:
            test = _call("truth", test)
        miss = _call("missed", text, ast.Constant(compared), *filter(None, [node.msg]))
        branch = ast.If(test, [ast.Expr(_call("held", text))], [ast.Raise(miss)])
        return ast.fix_missing_locations(ast.copy_location(branch, node))


def _call(function: str, *arguments: Any) -> ast.expr:
    names = [ast.Constant(__name__), ast.Constant(None), ast.Constant(None), ast.Constant(function)]
    module = ast.Call(ast.Name("__import__", ast.Load()), [*names], [])
    return ast.Call(ast.Attribute(module, function, ast.Load()), list(arguments), [])
