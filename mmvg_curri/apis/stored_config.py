"""The config that a checkpoint holds, rebuilt as plain data so that nothing in it is run."""

from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import DATASETS, METRICS, MODELS, WEIGHT_INITIALIZERS

from mmvg_curri.apis.configs import blamed_on, load_config
from mmvg_curri.engine.checkpoints import read_checkpoint
from mmvg_curri.utils.compat import FormattedOnceConfig
from mmvg_curri.utils.registries import require_registered

_COUNTS = {"batch_size", "num_workers"}


def stored_config(checkpoint: str | Path) -> Config:
    """Our runtime, with the checkpoint's model, data and metrics. It serves for testing.

    The stored hooks, imports, loggers and output files are left out.
    """
    stored, where = read_checkpoint(checkpoint)["meta"]["settings"], str(checkpoint)
    cfg = load_config("_base_/runtime").to_dict()
    with blamed_on(where):
        require_registered(stored["model"], where, [MODELS, WEIGHT_INITIALIZERS])
        cfg["model"] = stored["model"]
        for split in ("train", "val", "test"):
            loader = stored.get(f"{split}_dataloader") or stored["train_dataloader"]
            require_registered(loader["dataset"], where, [DATASETS])
            own = cfg[f"{split}_dataloader"]
            own["dataset"] = {**loader["dataset"], "split": own["dataset"]["split"]}
            own.update({key: int(loader[key]) for key in own.keys() & loader.keys() & _COUNTS})
        for name in ("val_evaluator", "test_evaluator"):
            cfg[name] = _metrics(stored.get(name) or stored.get("val_evaluator") or cfg[name])
            require_registered(cfg[name], where, [METRICS])
    return FormattedOnceConfig(cfg, cfg_text="# Stored in the checkpoint.", filename=where)


def _metrics(evaluator: Any) -> Any:
    """The metrics, without the files that they would write."""
    if isinstance(evaluator, list):
        return [_metrics(metric) for metric in evaluator if "out_file_path" not in metric]
    if "metrics" in evaluator:
        return _metrics(evaluator["metrics"])
    return {key: value for key, value in evaluator.items() if key not in ("dump", "out_file_path")}
