"""What is chosen on val once the weights are final: the decoder and the absent threshold."""

from collections import defaultdict
from statistics import fmean

import torch
from mmengine.logging import print_log

from mmvg_curri.apis.predicting import predict
from mmvg_curri.datasets.batch import collate_queries, in_batches
from mmvg_curri.datasets.dataset import GroundingDataset
from mmvg_curri.evaluation import absence, probes
from mmvg_curri.evaluation.lengths import split_scores
from mmvg_curri.models import Grounder
from mmvg_curri.structures import Query, Ranked

_CRITERIA = ("bR1@0.5", "bR1@0.7")
_BATCH = 32


def calibrate_absence(model: Grounder, val: GroundingDataset) -> float | None:
    """The top score below which a sentence is taken to be absent, or None without false pairs."""
    true, false = (predict(model, copy(val))[1] for copy in (probes.unchanged, probes.absent))
    return absence.threshold_between(true, false)


def leaves_choice_to_val(model: Grounder) -> bool:
    """Whether the model has a decoder whose sharpness its config does not fix."""
    return getattr(model.decoder, "sharpness", 0) is None


@torch.no_grad()
def choose_decoder(model: Grounder, val: GroundingDataset) -> float:
    """Set and return the sharpness with the best length-balanced recall on val."""
    decoder = model.decoder
    assert decoder is not None
    queries: list[Query] = []
    answers: dict[float, list[Ranked]] = defaultdict(list)
    for samples in in_batches(probes.unchanged(val), _BATCH):
        output = model(**model.data_preprocessor(collate_queries(samples)))
        queries += [query for query, _ in samples]
        for sharpness in decoder.choices:
            decoder.chosen = sharpness
            answers[sharpness] += model.rank(output, [q.duration for q, _ in samples], 1)
    # Without training labels there are no thirds, and all moments are one group.
    cuts = val.splits.length_cuts or (1, 1)
    scores = {own: split_scores(queries, ranked, cuts) for own, ranked in answers.items()}
    recalls = {own: fmean(scores[own][name] for name in _CRITERIA) for own in scores}
    decoder.chosen = max(recalls, key=recalls.__getitem__)
    listed = ", ".join(f"{own:g}: {recall:.1f}" for own, recall in recalls.items())
    print_log(f"Val chooses the decoder's sharpness {decoder.chosen:g} ({listed})", "current")
    return decoder.chosen
