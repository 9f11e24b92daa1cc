"""Keeps the import paths of release 0.1.0 working, for modules that have since moved."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each former module, and those that now hold its names.
MOVED = {
    "compat": ["utils.compat"],
    "errors": ["utils.errors"],
    "files": ["utils.files", "utils.json_files"],
    "hub": ["utils.hub"],
    "limits": ["utils.limits"],
    "paths": ["utils.paths"],
    "registered": ["utils.registries"],
    "datasets.query": ["structures.query", "datasets.records"],
    "models.false_negatives": ["debias.false_negatives"],
    "models.moves": ["debias.moves"],
    "models.negatives": ["debias.negatives"],
    "engine.ablation": ["apis.ablation"],
    "engine.configs": ["apis.configs"],
    "engine.curriculum": ["debias.curriculum", "engine.curriculum_hook"],
    "engine.predicting": ["apis.predicting"],
    "engine.probing": ["apis.probing", "apis.calibration"],
    "engine.runs": ["apis.runs", "apis.testing"],
}
_PREFIX = "mmvg_curri."


class FormerPaths(MetaPathFinder, Loader):
    """Imports a former module as one that holds its successors' public names."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Claim only the names in `MOVED`."""
        moved = name.startswith(_PREFIX) and name.removeprefix(_PREFIX) in MOVED
        return ModuleSpec(name, self) if moved else None

    def exec_module(self, module: ModuleType) -> None:
        """Copy the names over."""
        for successor in MOVED[module.__name__.removeprefix(_PREFIX)]:
            names = vars(importlib.import_module(_PREFIX + successor))
            vars(module).update({key: names[key] for key in names if not key.startswith("_")})


def keep_former_paths() -> None:
    """Add the finder after Python's own, so that it is asked only about what they miss."""
    sys.meta_path.append(FormerPaths())
