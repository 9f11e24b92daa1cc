"""A grounder's training step: drawing the batch, weighing the losses, and the update."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import torch
from mmengine.optim import OptimWrapper
from torch import Tensor, nn

from mmvg_curri.datasets.batch import padded_shares, video_rows
from mmvg_curri.debias.batch import draw_batch
from mmvg_curri.models import head_checks
from mmvg_curri.models.answering import with_prior
from mmvg_curri.models.heads.base import HeadOutput, map_output
from mmvg_curri.models.training_batch import TrainingBatch
from mmvg_curri.structures import Query
from mmvg_curri.utils import compat
from mmvg_curri.utils.errors import UserError

if TYPE_CHECKING:
    from mmvg_curri.models.grounder import Grounder


def check_parts(model: "Grounder") -> None:
    """Refuse parts that cannot train together."""
    names = [*model.negatives, *model.moves, *model.batch_losses]
    if doubled := [name for name in model.batch_losses if names.count(name) > 1]:
        raise UserError(f"the batch loss {doubled[0]!r} shares its name with a negative or move")
    if getattr(model.backbone, "standardizes", False) and hasattr(model.standardize, "fit"):
        raise UserError("this backbone standardises the clips itself; set model.standardize=False")
    if model.batch_losses and model.chunk_size:
        raise UserError("a loss across the batch needs it in one piece; set model.chunk_size=None")


def draw(model: "Grounder", clips: Tensor, queries: Sequence[Query]) -> TrainingBatch:
    """The true pairs of (V, T, D) `clips` and B `queries` after the moves, with their negatives."""
    video_ids, windows = video_rows(queries), padded_shares(queries)
    clips = model.standardize(clips)
    clips = clips.index_select(0, video_ids.to(clips.device, non_blocking=True))
    if not model.head_checked:
        head_checks.try_out(model, clips, queries, windows.to(clips))
        model.head_checked = True
    drawn = draw_batch(
        clips,
        windows,
        video_ids,
        None,
        moves=model.moves.items(),
        negatives=model.negatives.items(),
        weights=model.weights,
        allowed=lambda: model.negative_filter(queries) if model.negative_filter else None,
    )
    counts = {name: len(negatives.rows) for name, negatives in drawn.negatives.items()}
    windows = drawn.windows.to(clips, non_blocking=True)
    return TrainingBatch(drawn.clips, queries, windows, drawn.negatives, len(queries), counts)


def losses(model: "Grounder", batch: TrainingBatch) -> dict[str, Tensor]:
    """A batch's or chunk's share of each weighted term, from one pass of the head."""
    drawn = batch.negatives.values()
    videos = [batch.clips, *(negatives.clips for negatives in drawn)]
    rows = torch.cat([torch.arange(len(batch.clips)), *(negatives.rows for negatives in drawn)])
    units, text = model.units(*videos), model.text_encoder(batch.queries)
    output = model.score(model.head.encode_video(units), text, sentences=rows)
    head_checks.check_output(model.head, output, len(rows))
    dtype = batch.windows.dtype
    output = map_output(output, lambda t: t.to(dtype) if t.is_floating_point() else t)
    edges = pairwise(accumulate(map(len, videos), initial=0))
    true, *false = (_rows(output, start, end) for start, end in edges)
    # Under mixed precision, a product inside a loss would drop to half precision again.
    precise = torch.autocast(units.device.type, enabled=False)
    with precise:
        own = model.head.loss(with_prior(model, true), batch.windows)
    head_checks.check_terms(model.head, own, len(batch.clips))
    terms = {name: values.sum() / batch.size for name, values in own.items()}
    for (name, negatives), part in zip(batch.negatives.items(), false, strict=True):
        cost = units.new_zeros((), dtype=dtype)
        if len(negatives.rows):
            with precise:
                cost = model.head.negative_loss(part, model.negative_loss).sum()
        terms[f"loss_{name}"] = model.weights[name] * cost / max(batch.counts[name], 1)
    for name, across in model.batch_losses.items():
        if model.weights[name] > 0:
            costs = across(*_embeddings(model, units, text.sentence), batch.windows)
            terms[f"loss_{name}"] = model.weights[name] * costs.sum() / batch.size
    return terms


def _embeddings(model: "Grounder", units: Tensor, sentences: Tensor) -> tuple[Tensor, Tensor]:
    """The true pairs' units and sentences, without what was appended to the head's channels."""
    width = model.head.channels
    # Cut with the channels first, as the evidence head does, so the gradients add up quickly.
    own = units.permute(2, 0, 1)[:width, : len(sentences)].permute(1, 2, 0)
    return own, sentences[:, :width]


def _rows(output: HeadOutput, start: int, end: int) -> HeadOutput:
    return map_output(output, lambda value: value[start:end] if value.dim() else value)


def step(
    model: "Grounder", data: Any, optim_wrapper: OptimWrapper, caller: nn.Module
) -> dict[str, Tensor]:
    """One optimiser step, in chunks whose gradients add up to the whole batch's."""
    data = model.data_preprocessor(data, True)
    chunks = model.draw(data["inputs"], data["data_samples"]).chunks(model.chunk_size)
    logged: dict[str, Tensor] = {}
    for chunk in chunks:
        last = chunk is chunks[-1]
        with compat.gradient_sync(caller, enabled=last):
            with optim_wrapper.optim_context(caller):
                total, terms = model.parse_losses(caller(chunk, mode="loss"))
            if last:
                optim_wrapper.update_params(total)
            else:
                compat.backward_within_step(optim_wrapper, total)
        # A head's own term of that name would stand in for the total.
        terms["loss"] = total
        logged = {name: logged.get(name, 0) + value.detach() for name, value in terms.items()}
    return logged
