"""Fitting a grounder's parts to the data before training."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mmvg_curri.datasets.dataset import TRANSPOSED, GroundingDataset, describe_data
from mmvg_curri.structures import DataRecord
from mmvg_curri.utils.errors import UserError

if TYPE_CHECKING:
    from mmvg_curri.models.grounder import Grounder


def check_width(model: "Grounder", width: int, where: object, clips: float = 0) -> None:
    """Refuse features of a `width` that the backbone cannot take. They have `clips` rows."""
    if width != model.in_channels:
        raise UserError(
            f"{where}: the features have width {width}, but model.backbone.in_channels is "
            f"{model.in_channels}" + TRANSPOSED * (clips == model.in_channels)
        )


def fit(model: "Grounder", splits: Mapping[str, GroundingDataset]) -> DataRecord:
    """Call ``fit(splits)`` on each part that has it, and describe the data."""
    for dataset in splits.values():
        model.check_width(dataset)
    for part in model.modules():
        if callable(fit_part := getattr(part, "fit", None)):
            fit_part(splits)
    for dataset in splits.values():
        model.check_words(dataset)
    everything = [query for dataset in splits.values() for query in dataset.queries]
    return describe_data(splits["train"], everything)


def carry_over(model: "Grounder", weights: dict[str, Any]) -> None:
    """Let parts put what they have just fitted into the `weights` that fine-tuning starts from."""
    for name, part in model.named_modules():
        if callable(carry := getattr(part, "carry_over", None)):
            carry(weights, f"{name}.")


def keep_fresh_input(model: "Grounder", weights: dict[str, Any]) -> list[str]:
    """Put the model's own tensors into `weights` where new features do not fit, and name them."""
    own = model.state_dict()
    first = [name for name in own if name.startswith(("standardize.", "backbone."))]
    fresh = [name for name in first if name in weights and weights[name].shape != own[name].shape]
    weights.update({name: own[name].clone() for name in fresh})
    return fresh
