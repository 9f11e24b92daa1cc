"""Keeping videos that do show a query out of its negatives."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmvg_curri.datasets.dataset import GroundingDataset
from mmvg_curri.datasets.query import Query, tokenize


@MODELS.register_module()
class SimilarSentenceFilter(nn.Module):
    """Bars a video from being a query's negative if one of its training sentences is similar.

    Args:
        threshold: The cosine between TF-IDF vectors above which two sentences are similar.
        stem_letters: Words are cut to this length, so that "opens" meets "opening".
    """

    def __init__(self, threshold: float = 0.3, stem_letters: int = 4) -> None:
        super().__init__()
        self.threshold, self.stem_letters = threshold, stem_letters
        self._sentences: dict[str, list[str]] = defaultdict(list)
        self._vectors: dict[str, dict[str, float]] = {}

    def fit(self, splits: dict[str, GroundingDataset]) -> None:
        """Learn each training video's sentences, and how rare each stem is."""
        stems = {}
        self._sentences.clear()
        for query in splits["train"].queries:
            self._sentences[query.video_id].append(query.sentence)
            words = tokenize(query.sentence)
            stems[query.sentence] = sorted({word[: self.stem_letters] for word in words})
        counts = Counter(stem for sentence in stems.values() for stem in sentence)
        for sentence, own in stems.items():
            rarity = {stem: math.log((1 + len(stems)) / counts[stem]) for stem in own}
            length = math.hypot(*rarity.values())
            self._vectors[sentence] = {stem: value / length for stem, value in rarity.items()}

    def forward(self, queries: Sequence[Query]) -> Tensor:
        """(B, B) bool: whether the video of each column may be a negative for each row."""
        told = [
            (row, text) for row, q in enumerate(queries) for text in self._sentences[q.video_id]
        ]
        vectors = [self._vectors[text] for text in [q.sentence for q in queries]]
        vectors += [self._vectors[text] for _, text in told]
        columns: dict[str, int] = {}
        places = [
            (row, columns.setdefault(stem, len(columns)))
            for row, vector in enumerate(vectors)
            for stem in vector
        ]
        matrix = torch.zeros(len(vectors), len(columns))
        values = torch.tensor([value for vector in vectors for value in vector.values()])
        matrix[tuple(torch.tensor(places).T)] = values
        similar = matrix[: len(queries)] @ matrix[len(queries) :].T > self.threshold
        owners = torch.tensor([row for row, _ in told])
        return torch.zeros(len(queries), len(queries)).index_add_(1, owners, similar.float()) == 0
