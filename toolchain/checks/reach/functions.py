"""Splits C and C++ text into its functions and all else, without a preprocessor."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<comment>//(?:\\\r?\n|[^\n])*|/\*.*?\*/)
    |^[ \t]*(?P<directive>\#(?:\\\r?\n|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|[^\n])*)
    |(?:u8|[uUL])?R"(?P<fence>[^\s()\\]{0,16})\(.*?\)(?P=fence)"
    |"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\d[\w.]*(?:'\w+)*|\w+|[-+*/%&|^<>=!]=|\+\+|--|&&|\|\||::|->|\S""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_CONDITION = re.compile(r"#\s*(if|else|elif|endif)")
_NO_NAME = re.compile(r"__attribute__|__declspec|alignas|decltype|noexcept|throw|requires|Py_\w+|\W.*")
_SCOPES = {"namespace", "extern", "class", "struct", "union"}


class Token(NamedTuple):
    text: str
    line: int


class Item(NamedTuple):
    """A function, or whatever else stands outside of functions: a declaration, a table, a macro."""

    head: tuple[str, ...]
    body: tuple[str, ...]  # only a function has one
    names: tuple[str, ...]  # several where macros make it unclear
    lines: range


class Unbalanced(Exception):
    """As where both arms of an #if open a brace."""


def items_in(text: str) -> list[Item]:
    tokens = list(_tokens(text))
    # A macro holds beyond the function in which it is defined.
    items = [_other([token]) for token in tokens if token.text[0] == "#" and not _CONDITION.match(token.text)]
    head: list[Token] = []
    index = scopes = parentheses = 0
    while index < len(tokens):
        token = tokens[index]
        index += 1
        if token.text[0] == "#":
            items += [_other([token])] if _CONDITION.match(token.text) else []
            continue
        parentheses += (token.text == "(") - (token.text == ")")
        if token.text == "{":
            outer = list(_outside_parentheses(head))
            names = _called_names(outer) if not parentheses and not _is_assignment(outer) else ()
            if names or parentheses or _is_assignment(outer) or _SCOPES.isdisjoint(outer) or "enum" in outer:
                start, index = index - 1, _after_block(tokens, index)
                if names:
                    lines = range(head[0].line, tokens[index - 1].line + 1)
                    items.append(Item(_texts(head), _texts(tokens[start:index]), names, lines))
                head = [] if names else [*head, *tokens[start:index]]
                continue
        head.append(token)
        scopes += (token.text == "{") - (token.text == "}")
        if scopes < 0:
            raise Unbalanced
        if token.text in ("{", "}", ";") and not parentheses:
            items.append(_other(head))
            head = []
    if scopes or parentheses:
        raise Unbalanced
    return [*items, _other(head)] if head else items


def _tokens(text: str) -> Iterator[Token]:
    line, position = 1, 0
    for found in _TOKEN.finditer(text):
        line, position = line + text.count("\n", position, found.start()), found.start()
        if not found["comment"]:
            yield Token(found["directive"].rstrip() if found["directive"] else found[0], line)


def _texts(tokens: Sequence[Token]) -> tuple[str, ...]:
    return tuple(token.text for token in tokens)


def _after_block(tokens: Sequence[Token], index: int) -> int:
    depth = 1
    for position in range(index, len(tokens)):
        depth += (tokens[position].text == "{") - (tokens[position].text == "}")
        if not depth:
            return position + 1
    raise Unbalanced


def _outside_parentheses(head: Sequence[Token]) -> Iterator[str]:
    depth = 0
    for token in head:
        if not depth:
            yield token.text
        depth += (token.text == "(") - (token.text == ")")


def _is_assignment(outer: Sequence[str]) -> bool:
    return "=" in outer and "operator" not in outer and "template" not in outer


def _called_names(outer: Sequence[str]) -> tuple[str, ...]:
    if "operator" in outer:
        return ("operator",)
    pairs = pairwise(outer)
    return tuple(word for word, after in pairs if after == "(" and not _NO_NAME.fullmatch(word))


def _other(tokens: Sequence[Token]) -> Item:
    texts, lines = _texts(tokens), range(tokens[0].line, tokens[-1].line + 1)
    if macro := re.match(r"#\s*define\s+(\w+)", texts[0]):
        return Item((*texts, *re.findall(r"\w+", texts[0])), (), (macro[1],), lines)
    declared = texts[: texts.index("=")] if "=" in texts else ()
    # What is in one of CPython's tables is called by the interpreter, and not by who names the table.
    is_pythons = any(word.startswith("Py") for word in declared)
    return Item(texts, (), () if is_pythons else tuple(filter(str.isidentifier, declared))[-1:], lines)
