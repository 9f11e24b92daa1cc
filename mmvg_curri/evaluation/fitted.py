"""Blind answers that are fitted to a metric: the best constant window, and a sentence model."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from mmvg_curri.evaluation.protocols import Scoring
from mmvg_curri.moments.iou import TIE_MARGIN, temporal_iou
from mmvg_curri.structures.query import Query, stem, tokenize

# More training queries than this add time, and change the fit little.
_MOST_QUERIES = 16_000
_STEPS, _SECOND_STEPS, _DURATION_STEPS, _WORDS = 20, 30, 8, 1000
_PENALTIES = (10.0, 50.0, 250.0)


class Fit:
    """What each candidate window would have scored on the training queries.

    Args:
        in_shares: Whether the candidates are shares of the video, or else seconds.

    Attributes:
        candidates: (K, 2) windows.
    """

    def __init__(self, train: Sequence[Query], rules: Scoring, in_shares: bool) -> None:
        self.train, self.rules = train[:: -(-len(train) // _MOST_QUERIES)], rules
        labels = np.array([window for query in self.train for window in query.windows])
        counts = np.array([len(query.windows) for query in self.train])
        durations = np.array([query.duration for query in self.train]).repeat(counts)[:, None]
        labels = labels.clip(0, durations) if rules.clip else labels
        if in_shares:
            labels, durations = labels / durations, np.ones_like(durations)
            self.candidates = np.stack(np.triu_indices(_STEPS + 1, 1), axis=1) / _STEPS
        else:
            steps = np.linspace(0, 0.97, _SECOND_STEPS)
            starts = np.unique([0, *np.quantile(labels[:, 0], steps).round(1)])
            lengths = np.unique(np.quantile(np.diff(labels), steps).round(1).clip(min=0.1))
            self.candidates = np.array([(s, s + length) for s in starts for length in lengths])
        blocks = []
        for first in range(0, len(labels), 256):
            rows = slice(first, first + 256)
            windows = self.candidates.clip(0, durations[rows, None] if rules.clip else np.inf)
            blocks.append(temporal_iou(windows, labels[rows, None]).astype(np.float32))
        self._iou = np.maximum.reduceat(np.concatenate(blocks), counts.cumsum() - counts)

    def worth(self, threshold: float | None) -> np.ndarray:
        """(Q, K) whether each candidate is a hit at the IoU `threshold`, or with None its IoU."""
        if threshold is None:
            return self._iou
        margin = max(TIE_MARGIN, 1e-6) * (-1 if self.rules.inclusive else 1)
        return (self._iou > threshold + margin).astype(np.float32)

    def constant(self, threshold: float | None, count: int) -> np.ndarray:
        """(count, 2) the best window, and then each that adds the most to those before it."""
        worth, picks = self.worth(threshold), []
        for _ in range(min(count, len(self.candidates))):
            picks.append(int(worth.sum(axis=0).argmax()))
            worth = (worth - worth[:, picks[-1:]]).clip(min=0) if len(picks) < count else worth
        return self.candidates[list(dict.fromkeys(picks))]

    def expected(self, queries: Sequence[Query], threshold: float | None) -> np.ndarray:
        """(Q, K) each candidate's worth, by ridge regression on the words and the duration.

        The penalty is chosen on a fifth of the training videos.
        """
        inputs, worth = self._inputs(self.train), self.worth(threshold)
        videos = {video: n for n, video in enumerate(dict.fromkeys(q.video_id for q in self.train))}
        held = np.array([videos[query.video_id] % 5 == 4 for query in self.train])
        trial = _Ridge(inputs[~held], worth[~held])

        def score(penalty: float) -> float:
            picks = trial.predict(inputs[held], penalty).argmax(axis=1)
            return float(worth[held][np.arange(len(picks)), picks].sum())

        return _Ridge(inputs, worth).predict(self._inputs(queries), max(_PENALTIES, key=score))

    @cached_property
    def _columns(self) -> dict[str, int]:
        counts = Counter(word for query in self.train for word in _stems(query))
        return {word: column for column, (word, _) in enumerate(counts.most_common(_WORDS))}

    def _inputs(self, queries: Sequence[Query]) -> sparse.csr_array:
        """One column for each common word, and one for each step that the duration exceeds."""
        steps = np.linspace(0, 1, _DURATION_STEPS + 2)[1:-1]
        edges = np.quantile([query.duration for query in self.train], steps)
        longer = np.array([query.duration for query in queries])[:, None] > edges
        cells = [
            (row, self._columns[word])
            for row, query in enumerate(queries)
            for word in _stems(query)
            if word in self._columns
        ]
        places = np.array(cells, dtype=int).reshape(-1, 2).T
        shape = len(queries), len(self._columns)
        words = sparse.coo_array((np.ones(len(cells)), places), shape=shape)
        return sparse.hstack([words, sparse.coo_array(longer * 1.0)], format="csr")


def _stems(query: Query) -> list[str]:
    return sorted(set(map(stem, tokenize(query.sentence))))


class _Ridge:
    def __init__(self, inputs: sparse.csr_array, targets: np.ndarray) -> None:
        self._mean = targets.mean(axis=0)
        self._gram, self._cross = (inputs.T @ inputs).toarray(), inputs.T @ (targets - self._mean)

    def predict(self, inputs: sparse.csr_array, penalty: float) -> np.ndarray:
        gram = self._gram + penalty * np.eye(len(self._gram))
        return inputs @ linalg.solve(gram, self._cross, assume_a="pos") + self._mean
