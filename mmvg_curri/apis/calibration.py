"""What is chosen on val once the weights are final: the decoder and the absent threshold."""

import torch
from mmengine.logging import print_log

from mmvg_curri.apis.predicting import on_all_ranks, predict
from mmvg_curri.datasets.batch import collate_queries
from mmvg_curri.datasets.dataset import GroundingDataset
from mmvg_curri.debias import CropVideo, PadVideo, RollVideo
from mmvg_curri.evaluation import absence, probes
from mmvg_curri.evaluation.lengths import length_groups
from mmvg_curri.evaluation.recall import query_scores
from mmvg_curri.models import Grounder
from mmvg_curri.structures import Query

# Moved copies of more queries than this would add time, and little certainty.
_MOVED_QUERIES = 500
_BATCH = 64


def calibrate_absence(model: Grounder, val: GroundingDataset) -> float | None:
    """The top score below which a sentence is taken to be absent, or None without false pairs."""
    true, false = (
        on_all_ranks(lambda batch: predict(model, batch)[1], copy(val), 32)
        for copy in (probes.unchanged, probes.absent)
    )
    return absence.threshold_between(true, false)


def leaves_choice_to_val(model: Grounder) -> bool:
    """Whether the model has a decoder whose sharpness its config does not fix."""
    return getattr(model.decoder, "sharpness", 0) is None


@torch.no_grad()
def choose_decoder(model: Grounder, val: GroundingDataset) -> float:
    """Set and return the sharpness that serves the worst of short, middle and long moments best.

    It is judged by R1@0.5 on val pooled with moved copies, in which lengths and places vary.
    Hedging with longer answers cannot win here, since the short moments pay for it.
    """
    decoder = model.decoder
    assert decoder is not None
    step = -(-len(val) // _MOVED_QUERIES)
    copies = [probes.moved(val, move, step) for move in (RollVideo(), CropVideo(), PadVideo())]

    def answer(samples: list[probes.Sample]) -> list[tuple[Query, ...]]:
        output = model(**model.data_preprocessor(collate_queries(samples)))
        columns: list[list] = [[query for query, _ in samples]]
        for sharpness in decoder.choices:
            decoder.chosen = sharpness
            columns.append(model.rank(output, [query.duration for query, _ in samples], 1))
        return list(zip(*columns, strict=True))

    rows = [
        r for copy in [probes.unchanged(val), *copies] for r in on_all_ranks(answer, copy, _BATCH)
    ]
    queries, *ranked = zip(*rows, strict=True)
    answers = dict(zip(decoder.choices, ranked, strict=True))
    # Without training labels there are no thirds, and all moments are one group.
    groups = length_groups(queries, val.splits.length_cuts or (1, 1)).T
    hits = {own: query_scores(queries, ranked)["R1@0.5"] for own, ranked in answers.items()}
    recalls = {own: min(hits[own][g].mean() for g in groups if g.any()) for own in hits}
    decoder.chosen = max(recalls, key=recalls.__getitem__)
    listed = ", ".join(f"{own:g}: {recall:.1f}" for own, recall in recalls.items())
    print_log(f"Val chooses the decoder's sharpness {decoder.chosen:g} ({listed})", "current")
    return decoder.chosen
