"""Keeps the import paths of earlier releases working, for modules that have since moved."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each former module, and those that now hold its names. Of two that hold a name, the later counts.
MOVED = {
    "apis.ablation_rows": "apis.ablation",
    "apis.answering": "inference.tables",
    "apis.calibration": "inference.calibration",
    "apis.demo": "visualization.demo",
    "apis.functions": "audit.functions",
    "apis.predicting": "inference.calibration inference.loading",
    "apis.probe_files": "audit.probe_files",
    "apis.scorers": "inference.scorers",
    "apis.stored_config": "apis.configs",
    "apis.testing": "apis.runs",
    "compat": "utils.compat",
    "datasets.query": "structures.query datasets.records",
    "datasets.sampler": "datasets.batch",
    "datasets.stored": "datasets.dataset",
    "datasets.times": "datasets.tables",
    "debias.batch": "debias.debiaser",
    "debias.curriculum": "debias.recipes",
    "engine.ablation": "apis.ablation",
    "engine.configs": "apis.configs",
    "engine.cpu": "utils.devices",
    "engine.curriculum": "debias.recipes engine.curriculum_hook",
    "engine.predicting": "inference.calibration inference.loading",
    "engine.probing": "inference.calibration apis.probing",
    "engine.runs": "apis.runs",
    "engine.terminal": "engine.runner",
    "engine.work_folder": "engine.checkpoints",
    "errors": "utils.errors",
    "evaluation.audit": "audit.run",
    "evaluation.precision": "evaluation.recall",
    "evaluation.probes": "audit.edits audit.systems inference.calibration apis.probing",
    "evaluation.systems": "audit.systems",
    "evaluation.verdict": "audit.verdict",
    "files": "utils.files",
    "hub": "utils.hub",
    "limits": "utils.limits",
    "models.answering": "models.heads.base",
    "models.false_negatives": "debias.false_negatives",
    "models.heads.acrn": "models.heads.sliding",
    "models.heads.ctrl": "models.heads.sliding",
    "models.moves": "debias.moves",
    "models.negatives": "debias.negatives",
    "models.standardize": "models.backbones",
    "models.text.unknown_words": "models.text.encoder",
    "moments.pooling": "moments.grid",
    "paths": "utils.paths",
    "registered": "utils.registries",
    "structures.ranked": "structures.query",
    "utils.exports": "utils",
    "utils.json_files": "utils.files",
    "video.hugging_face": "video.extractors",
}
_IN_GROUNDER = "debias_parts", "fitting", "training", "training_batch"
MOVED |= {f"models.{name}": "models.grounder" for name in _IN_GROUNDER}
_RENAMED = {"evaluation.systems": {"System": "Responses"}}
_PREFIX = "mmvg_curri."


class FormerPaths(MetaPathFinder, Loader):
    """Imports a former module as one that holds its successors' public names."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Claim only the names in `MOVED`."""
        moved = name.startswith(_PREFIX) and name.removeprefix(_PREFIX) in MOVED
        return ModuleSpec(name, self) if moved else None

    def exec_module(self, module: ModuleType) -> None:
        """Copy the names over."""
        former = module.__name__.removeprefix(_PREFIX)
        for successor in MOVED[former].split():
            names = vars(importlib.import_module(_PREFIX + successor))
            vars(module).update({key: names[key] for key in names if not key.startswith("_")})
        vars(module).update({old: names[new] for old, new in _RENAMED.get(former, {}).items()})


def keep_former_paths() -> None:
    """Add the finder after Python's own, so that it is asked only about what they miss."""
    sys.meta_path.append(FormerPaths())
