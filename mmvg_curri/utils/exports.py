"""Exports that are imported at their first use, so that scoring a file does not load torch."""

import ast
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any


def on_demand(package: str) -> Callable[[str], Any]:
    """A ``__getattr__`` that runs the imports which `package` lists under ``TYPE_CHECKING``."""

    def find(name: str) -> Any:
        module = sys.modules[package]
        if name in module.__all__:
            for node in ast.walk(ast.parse(inspect.getsource(module))):
                if isinstance(node, ast.ImportFrom) and name in (own.name for own in node.names):
                    setattr(module, name, getattr(importlib.import_module(str(node.module)), name))
                    return getattr(module, name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
