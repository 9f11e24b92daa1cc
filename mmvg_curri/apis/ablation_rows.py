"""The rows of a sweep, made from configs."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.config import Config
from mmengine.registry import MODELS

from mmvg_curri.apis.configs import blamed_on, load_config
from mmvg_curri.apis.overrides import check_overrides
from mmvg_curri.utils.errors import UserError

_STAGES = "default_hooks.curriculum.stages"


def with_overrides(cfg: Config, options: Mapping[str, Any]) -> Config:
    """A copy of `cfg` with dotted-key `options` merged in."""
    check_overrides(cfg.to_dict(), options)
    changed = copy.deepcopy(cfg)
    with blamed_on(cfg.filename):
        changed.merge_from_dict(dict(options))
    return changed


def paper_rows(cfg: Config) -> dict[str, Config]:
    """The rows of the paper's ablation: no negatives, each alone, all, and the curriculum."""
    names = _negatives(cfg)

    def only(kept: Sequence[str]) -> Config:
        starts = {f"{_STAGES}.{name}.start": 1 for name in kept}
        dropped = {f"{_STAGES}.{name}": None for name in names if name not in kept}
        return with_overrides(cfg, {**starts, **dropped})

    alone = {name: only([name]) for name in names}
    return {"none": only([]), **alone, "all, from epoch 1": only(names), "all, curriculum": cfg}


def recipe_rows(cfg: Config) -> dict[str, Config]:
    """A model without negatives, with its config's, and with the recommended recipe in their place.

    The last row is named after the parts that the head can take.
    """
    bare = with_overrides(cfg, {f"{_STAGES}.{name}": None for name in _negatives(cfg)})
    recipe = load_config("recommended").to_dict()
    parts = recipe["recommended_model"]
    with blamed_on(cfg.filename):
        head = MODELS.build(cfg.model.head)
    parts["batch_losses"]["contrast"]["members"] = getattr(head, "members", 1)
    name = "prior, contrast, decoder"
    # Both of the others choose among several windows.
    if head.most_answers == 1:
        name, parts = "contrast", {"batch_losses": parts["batch_losses"]}
    options = {"model": {**parts, "chunk_size": None}, _STAGES: recipe["recommended_stages"]}
    return {"none": bare, "negatives": cfg, name: with_overrides(bare, options)}


def _negatives(cfg: Config) -> list[str]:
    names = [name for name, negative in cfg.model.get("negatives", {}).items() if negative]
    if not names:
        raise UserError(f"{cfg.filename}: has no negatives; name its twin in configs/curri_na")
    return names
