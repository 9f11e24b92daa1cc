"""Putting a named recipe into a config: its parts, fitted to the head, and their stages."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from mmengine.config import Config

from mmvg_curri.debias.recipes import RECIPES, recipe_stages
from mmvg_curri.engine.settings import flatten
from mmvg_curri.models.grounder import build_part
from mmvg_curri.utils.errors import UserError

STAGES = "default_hooks.curriculum.stages"
_PARTS = "negatives moves negative_filter negative_loss batch_losses prior decoder".split()
# The keys of a config that a recipe sets.
RECIPE_KEYS = (STAGES, *(f"model.{part}" for part in _PARTS))


def use_recipe(
    cfg: Any, name: str, *, epochs: int | None = None, weight: float | None = None
) -> None:
    """Give a config, or the ``_base_`` of a config file, a recipe in place of its debiasing.

    Args:
        epochs: The length of the run that the stages are scaled to. By default the config's.
        weight: That of each part, by default the recipe's own.
    """
    name = str(name).lower()
    epochs = epochs or (cfg.get("train_cfg") or {}).get("max_epochs")
    entries, notes = recipe_entries(cfg, name, epochs, weight)
    for part in _PARTS:
        cfg["model"].pop(part, None)
    hooks = cfg.setdefault("default_hooks", {})
    hooks["curriculum"] = {"type": "CurriculumLossHook", **(hooks.get("curriculum") or {})}
    hooks["curriculum"]["stages"] = entries.pop(STAGES)
    cfg["model"].update(entries["model"])
    cfg["applied_recipe"] = {"name": name, "epochs": epochs, "weight": weight, "notes": notes}
    # Configs that inherit from a released one may read the variables that it had.
    if "negatives" in entries["model"] and name.startswith("paper"):
        cfg["paper_negatives"] = copy.deepcopy(entries["model"]["negatives"])
    elif name in ("plus", "recommended"):
        cfg[f"{name}_model"] = copy.deepcopy(entries["model"])
        cfg[f"{name}_stages"] = recipe_stages(name, None, None)


def recipe_entries(
    cfg: Any, name: str, epochs: int | None = None, weight: float | None = None
) -> tuple[dict[str, Any], list[str]]:
    """The overrides that add a recipe to a config, and a sentence for each fit to its head."""
    if name not in RECIPES:
        raise UserError(f"the recipe {name!r} is none of {', '.join(RECIPES)}")
    if epochs is None and "epochs" in RECIPES[name]:
        raise UserError(
            f"the stages of the recipe {name} scale to train_cfg.max_epochs, which this config "
            f"lacks; write recipe = dict(name={name!r}, epochs=...)"
        )
    model, notes = copy.deepcopy(RECIPES[name]["parts"]), []
    if "batch_losses" in model:
        with torch.random.fork_rng(devices=[]):
            head = build_part("head", cfg["model"]["head"])
        for contrast in model["batch_losses"].values():
            contrast["members"] = getattr(head, "members", 1)
        if head.most_answers == 1 and "prior" in model:
            left_out = " and the ".join(p for p in ("prior", "decoder") if model.pop(p, None))
            notes.append(f"leaves out the {left_out}, since this head gives only one window")
        if cfg["model"].get("chunk_size"):
            model["chunk_size"] = None
            notes.append("sets model.chunk_size=None, since its contrast needs the whole batch")
    return {"model": model, STAGES: recipe_stages(name, epochs, weight)}, notes


def expand_recipe(cfg: Config, keep_entries: bool) -> None:
    """Turn a config's ``recipe``, the arguments of `use_recipe`, into its entries.

    Args:
        keep_entries: Lay the parts and stages that the config itself writes over the recipe's.
    """
    if (wanted := cfg.pop("recipe", None)) is None:
        return
    if (
        not isinstance(wanted, Mapping)
        or "name" not in wanted
        or wanted.keys() - {"name", "epochs", "weight"}
    ):
        raise UserError(f"a recipe is a name, or a dict of name, epochs and weight; got {wanted}")
    written = _recipe_values(cfg.to_dict()) if keep_entries else {}
    if written and (inherited := cfg.get("applied_recipe")):
        base = copy.deepcopy(cfg)
        use_recipe(base, inherited.name, epochs=inherited.epochs, weight=inherited.weight)
        values = _recipe_values(base.to_dict())
        new = {k: v for k, v in written.items() if k not in values or values[k] != v}
        written = {key: value for key, value in new.items() if not key.endswith(".members")}
    use_recipe(cfg, **wanted)
    cfg.merge_from_dict(written)


def is_recipe_key(key: str) -> bool:
    """Whether a dotted key lies among those that a recipe sets."""
    return any(f"{key}.".startswith(f"{start}.") for start in RECIPE_KEYS)


def _recipe_values(cfg: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in flatten(cfg).items() if is_recipe_key(key)}
