"""From a head's output to ranked moments."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mmvg_curri.models.heads.base import HeadOutput, map_output
from mmvg_curri.moments.nms import temporal_nms
from mmvg_curri.utils.errors import UserError

if TYPE_CHECKING:
    from mmvg_curri.models.grounder import Grounder


def decode(model: "Grounder", output: HeadOutput) -> tuple[Tensor, Tensor]:
    """(B, K, 2) or shared (K, 2) windows, cut to the video, and (B, K) scores, in float64."""
    output = in_float64(output)
    if model.prior is not None:
        output = with_prior(model, output, model.prior.weight)
    windows, scores = model.head.decode(output)
    windows = windows.clamp(0, 1)
    if model.decoder is not None:
        scores = model.decoder(windows, scores)
    if (presence := model.head.presence(output)) is not None:
        scores = scores / scores.amax(dim=1, keepdim=True).clamp(min=1e-300) * presence[:, None]
    return windows, scores


def with_prior(model: "Grounder", output: HeadOutput, weight: float = 1.0) -> HeadOutput:
    """`output` with `weight` times the model's prior, if it has one, added to its "logits"."""
    if model.prior is None:
        return output
    windows, logits = model.head.candidates(), output.get("logits")
    if windows is None:
        windows = model.head.decode(in_float64(output))[0].detach()
    if logits is None or logits.shape[1:] != windows.shape[-2:-1]:
        raise UserError(
            f"{type(model.head).__name__}: a prior needs 'logits' in the output, with one for "
            f"each of the {windows.shape[-2]} windows"
        )
    return {**output, "logits": logits + weight * model.prior(windows).to(logits)}


def in_float64(output: HeadOutput) -> HeadOutput:
    """`output` as a head's `decode` takes it. Integers and masks keep their type."""

    def precise(value: Tensor) -> Tensor:
        return value.detach().double() if value.is_floating_point() else value

    return map_output(output, precise)


def rank(
    model: "Grounder", output: HeadOutput, durations: Sequence[float], top_n: int
) -> list[list[list[float]]]:
    """Each row's `top_n` best [start, end, score] in seconds, given the videos' `durations`."""
    windows, scores = model.decode(output)
    picks = temporal_nms(windows, scores, model.head.nms_threshold, top_n)
    rows = torch.arange(len(picks), device=picks.device)[:, None]
    shares = windows.expand(len(picks), -1, -1)[rows, picks]
    seconds = shares * shares.new_tensor(durations)[:, None, None]
    moments = torch.cat([seconds, scores[rows, picks][..., None]], dim=2).tolist()
    counts = (picks >= 0).sum(dim=1).tolist()
    return [row[:count] for row, count in zip(moments, counts, strict=True)]
