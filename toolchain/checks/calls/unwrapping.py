"""A test's own text as plain statements, for a fault that takes what no recording holds, such as a generator."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, product
from typing import NamedTuple

_MOST_CASES = 40
_RAISES = ("raises", "assertRaises", "assertRaisesRegex")
_OF_THE_RUNNER = ("pytest", "_pytest", "unittest", "__future__")


class Unwrapped(NamedTuple):
    cases: list[list[str]]  # the statements, for each choice of its parameters
    modules: list[str]  # those that a plain `import` names


def unwrap(text: str, test: str) -> Unwrapped:
    """What still needs a fixture raises NameError, and so is dropped when the statements are shrunk."""
    try:
        module = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return Unwrapped([], [])
    scope: Sequence[ast.stmt] = module.body
    *classes, name = test.partition("[")[0].split("::")[1:] or [""]
    for wanted in classes:
        scope = next((one.body for one in scope if isinstance(one, ast.ClassDef) and one.name == wanted), ())
    functions = {one.name: one for one in scope if isinstance(one, ast.FunctionDef)}
    if name not in functions:
        return Unwrapped([], [])
    set_up = [one for key in ("setUp", "setup_method") if key in functions for one in functions[key].body]
    body = _Plain().visit(ast.Module([*set_up, *functions[name].body], [])).body
    if "self" in _names_used(body):
        body = [*ast.parse("self = type('Self', (), {})()").body, *body]
    cases = []
    for choice in islice(product(*_parameters(functions[name])), _MOST_CASES):
        needed = _definitions(module, [*choice, *body])
        cases.append([text for one in (*needed, *choice, *body) if (text := _statement(one))])
    plain = (one for one in ast.walk(module) if isinstance(one, ast.Import))
    names = {alias.name for one in plain for alias in one.names if not alias.asname}
    return Unwrapped(cases, sorted(name for name in names if name.partition(".")[0] not in _OF_THE_RUNNER))


def _statement(node: ast.stmt) -> str:
    """Empty for what cannot stand alone, or does nothing."""
    is_plain_import = isinstance(node, ast.Import) and not any(alias.asname for alias in node.names)
    if not (is_plain_import or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))):
        with suppress(SyntaxError, ValueError):
            compile(text := ast.unparse(ast.fix_missing_locations(node)), "test", "exec")
            return text
    return ""


def _names_used(nodes: Sequence[ast.AST]) -> set[str]:
    return {one.id for node in nodes for one in ast.walk(node) if isinstance(one, ast.Name)}


def _definitions(module: ast.Module, body: Sequence[ast.stmt]) -> list[ast.stmt]:
    """What the module defines and the body needs, in its order, with one name to an import."""
    defining: list[tuple[set[str], ast.stmt]] = []
    for one in module.body:
        if isinstance(one, ast.ImportFrom) and (one.module or "").partition(".")[0] not in _OF_THE_RUNNER:
            defining += [
                ({to.asname or to.name}, ast.ImportFrom(one.module, [to], one.level)) for to in one.names
            ]
        elif isinstance(one, ast.Import):
            defining += [({to.asname}, ast.Import([to])) for to in one.names if to.asname]
        elif isinstance(one, ast.FunctionDef | ast.ClassDef):
            defining.append(({one.name}, one))
        elif isinstance(one, ast.Assign):
            defining.append((_names_used(one.targets), one))
    used, needed = {"*"} | _names_used(body), list[ast.stmt]()
    while more := [one for names, one in defining if names & used and one not in needed]:
        needed += more
        used |= _names_used(more)
    return [one for _, one in defining if one in needed]


def _parameters(function: ast.FunctionDef) -> Iterator[list[ast.stmt]]:
    """For each `parametrize` whose values are written out, an assignment for each."""
    for mark in function.decorator_list:
        if isinstance(mark, ast.Call) and _called(mark) == "parametrize" and len(mark.args) > 1:
            names, values = mark.args[:2]
            if isinstance(values, ast.List | ast.Tuple):
                with suppress(ValueError, TypeError, SyntaxError):
                    given = ast.literal_eval(names)
                    target = given if isinstance(given, str) else f"{', '.join(given)},"
                    yield [ast.parse(f"{target.strip()} = {ast.unparse(one)}").body[0] for one in values.elts]


def _called(call: ast.AST) -> str:
    return getattr(call.func, "attr", getattr(call.func, "id", "")) if isinstance(call, ast.Call) else ""


class _Plain(ast.NodeTransformer):
    """Keeps what an assertion evaluates, and drops what it expects."""

    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        test = node.test
        return _evaluating([test.left, *test.comparators] if isinstance(test, ast.Compare) else [test])

    def visit_Expr(self, node: ast.Expr) -> ast.stmt | list[ast.stmt]:
        call = node.value
        if isinstance(call, ast.Call) and _called(call) in _RAISES:
            rest = call.args[1 + _called(call).endswith("Regex") :]
            if rest:
                return ast.With([_suppressing()], [ast.Expr(ast.Call(rest[0], rest[1:], call.keywords))])
        return (
            _evaluating(call.args)
            if isinstance(call, ast.Call) and _called(call).startswith("assert")
            else node
        )

    def visit_withitem(self, node: ast.withitem) -> ast.withitem:
        return _suppressing() if _called(node.context_expr) in _RAISES else node

    def visit_Nonlocal(self, node: ast.Nonlocal) -> ast.stmt:
        return ast.Global(node.names)


def _suppressing() -> ast.withitem:
    return ast.withitem(ast.parse("contextlib.suppress(Exception)", mode="eval").body)


def _evaluating(values: Sequence[ast.expr]) -> list[ast.stmt]:
    return [ast.Expr(one) for one in values if not isinstance(one, ast.Constant | ast.Name)] or [ast.Pass()]
