"""Within a class `C`, Python reads `__name` as `_C__name`. The syntax tree does not show that."""

from __future__ import annotations

import ast
import copy
from functools import lru_cache
from typing import TypeVar

_Function = TypeVar("_Function", bound=ast.AST)

# A call's keywords keep their spelling.
_NAME_FIELDS = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg", ast.FunctionDef: "name"}


@lru_cache(maxsize=256)
def mangled(function: _Function, statement: ast.stmt) -> _Function:
    """With the names that Python looks up, given the module's statement that holds it. Its own name stays."""
    prefix = _class_around(function, statement).lstrip("_")
    if not prefix:
        return function
    result = copy.deepcopy(function)
    for node in ast.walk(result):
        if node is not result and (field := _NAME_FIELDS.get(type(node))):
            name = getattr(node, field)
            if name.startswith("__") and not name.endswith("__"):
                setattr(node, field, f"_{prefix}{name}")
    return result


def _class_around(function: ast.AST, statement: ast.stmt) -> str:
    classes = (node for node in ast.walk(statement) if isinstance(node, ast.ClassDef))
    around = [each.name for each in classes if any(function in ast.walk(stmt) for stmt in each.body)]
    return around[-1] if around else ""
