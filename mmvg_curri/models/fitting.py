"""Fitting a grounder's parts to the data before training."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mmvg_curri.datasets.dataset import GroundingDataset, describe_data
from mmvg_curri.structures import DataRecord
from mmvg_curri.utils.errors import UserError

if TYPE_CHECKING:
    from mmvg_curri.models.grounder import Grounder


def check_width(model: "Grounder", width: int, where: object) -> None:
    """Refuse features of a `width` that the backbone cannot take."""
    if width != model.in_channels:
        raise UserError(
            f"{where}: the features have width {width}, but model.backbone.in_channels is "
            f"{model.in_channels}"
        )


def fit(model: "Grounder", splits: Mapping[str, GroundingDataset]) -> DataRecord:
    """Call ``fit(splits)`` on each part that has it, and describe the data."""
    for dataset in splits.values():
        model.check_width(dataset)
    for part in model.modules():
        if callable(fit_part := getattr(part, "fit", None)):
            fit_part(splits)
    everything = [query for dataset in splits.values() for query in dataset.queries]
    return describe_data(splits["train"], everything)


def carry_over(model: "Grounder", weights: dict[str, Any]) -> None:
    """Let parts put what they have just fitted into the `weights` that fine-tuning starts from."""
    for name, part in model.named_modules():
        if callable(carry := getattr(part, "carry_over", None)):
            carry(weights, f"{name}.")
