"""Prints the Python package's public API as a stub.

It is read from the source, since what `inspect.signature` prints varies with Python's version.
"""

from __future__ import annotations

import ast
import inspect
import typing
from collections.abc import Iterator

import memlane

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def is_public(name: str) -> bool:
    return not name.startswith("_") or name.endswith("__")


def function_stub(node: ast.FunctionDef | ast.AsyncFunctionDef) -> Iterator[str]:
    for decorator in node.decorator_list:
        yield f"@{ast.unparse(decorator)}"
    returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    keyword = "def" if isinstance(node, ast.FunctionDef) else "async def"
    yield f"{keyword} {node.name}({ast.unparse(node.args)}){returns}: ..."


def attributes_set_by(node: ast.AST) -> Iterator[str]:
    for child in ast.walk(node):
        is_store = isinstance(child, ast.Attribute) and isinstance(child.ctx, ast.Store)
        if is_store and ast.unparse(child).startswith("self."):
            yield ast.unparse(child).split(".")[1]


def class_stub(node: ast.ClassDef) -> Iterator[str]:
    bases = ", ".join(map(ast.unparse, node.bases))
    yield f"class {node.name}({bases}):" if bases else f"class {node.name}:"
    for field in node.body:
        if isinstance(field, ast.AnnAssign) and is_public(ast.unparse(field.target)):
            yield f"    {ast.unparse(field)}"
    methods = [member for member in node.body if isinstance(member, FUNCTIONS)]
    attributes = {name for method in methods for name in attributes_set_by(method)}
    for name in sorted(filter(is_public, attributes)):
        yield f"    {name} = ..."
    for method in sorted(methods, key=lambda method: method.name):
        if is_public(method.name):
            yield from (f"    {line}" for line in function_stub(method))


def stub_of(name: str) -> Iterator[str]:
    value = getattr(memlane, name)
    if typing.get_origin(value) is typing.Literal:
        yield f"{name} = Literal["
        yield from (f"    {choice!r}," for choice in typing.get_args(value))
        yield "]"
        return
    [node] = ast.parse(inspect.getsource(value)).body
    if isinstance(node, ast.ClassDef):
        yield from class_stub(node)
    elif isinstance(node, FUNCTIONS):
        yield from function_stub(node)
    else:
        raise TypeError(f"memlane.{name} is of a kind that this report cannot show")


if __name__ == "__main__":
    print("\n\n".join("\n".join(stub_of(name)) for name in sorted(memlane.__all__)))
