"""Blind baselines: answers that never look at the video."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

from mmvg_curri.evaluation.fitted import Fit
from mmvg_curri.evaluation.protocols import Scoring
from mmvg_curri.moments.density import MomentDensity
from mmvg_curri.moments.grid import candidate_mask, candidate_spans
from mmvg_curri.moments.nms import temporal_nms
from mmvg_curri.structures import Query, Ranked, Window, tokenize
from mmvg_curri.structures.query import UNKNOWN_DURATION, stem
from mmvg_curri.utils.errors import UserError

# Otani et al.'s settings.
_DRAWS, _NMS, _VERBS = 100, 0.45, 50
# In shares of the video. This width gives the figures of Yuan et al. on both CD datasets.
_PEAK_KERNEL, _PEAK_BINS = 0.02, 200
_FEWEST_MOMENTS = 10
_IN_SECONDS = "constant in seconds"
_AUXILIARY_STEMS = frozenset({"be", "b", "do", "hav", "ha", "th", "the", "someth", "anyth", "i"})

Baseline = Callable[[Sequence[Query]], list[Ranked]]


class BlindBaselines:
    """Each baseline maps queries to ranked moments in seconds, the same every time."""

    def __init__(
        self,
        train: Sequence[Query],
        top_n: int = 5,
        rules: Scoring = Scoring(),  # noqa: B008
    ) -> None:
        self.labelled = [query for query in train if query.clipped_windows]
        self.train = [query for query in self.labelled if query.duration != UNKNOWN_DURATION]
        self.top_n, self.rules = top_n, rules

    @property
    def by_name(self) -> dict[str, Baseline]:
        """Those that can run: all but three need training labels."""
        fixed: dict[str, Baseline] = {
            "whole video": lambda queries: [[(0.0, q.duration)] for q in queries],
            "middle half": lambda queries: [
                [(q.duration / 4, q.duration * 3 / 4)] for q in queries
            ],
            "random candidate": self.random_candidate,
        }
        priors = {
            "density peak": self.density_peak,
            "density prior": self.density_prior,
            "prior by verb": self.prior_by_verb,
        }
        return fixed | (priors if self.train else {}) | self.fitted_for(0.5)

    def for_queries(self, queries: Sequence[Query]) -> dict[str, Baseline]:
        """Those that can answer `queries`. Without durations that is only a window in seconds."""
        if queries[0].duration != UNKNOWN_DURATION:
            return self.by_name
        return {_IN_SECONDS: self.fitted_for(0.5)[_IN_SECONDS]}

    def fitted_for(self, threshold: float | None) -> dict[str, Baseline]:
        """Those that are fitted on train for R1 at the IoU `threshold`, or with None for mIoU."""

        def in_seconds(queries: Sequence[Query]) -> list[Ranked]:
            return [self._seconds.constant(threshold, self.top_n).tolist()] * len(queries)

        def in_shares(queries: Sequence[Query]) -> list[Ranked]:
            windows = self._shares.constant(threshold, self.top_n)
            return [(windows * query.duration).tolist() for query in queries]

        def by_sentence(queries: Sequence[Query]) -> list[Ranked]:
            worth = self._shares.expected(queries, threshold)
            return _rank(queries, self._shares.candidates, worth, self.top_n)

        with_durations = {"constant in shares": in_shares, "sentence and duration": by_sentence}
        found: dict[str, Baseline] = {_IN_SECONDS: in_seconds} if self.labelled else {}
        return found | (with_durations if self.train else {})

    @cached_property
    def _seconds(self) -> Fit:
        return Fit(self.labelled, self.rules, in_shares=False)

    @cached_property
    def _shares(self) -> Fit:
        return Fit(self.train, self.rules, in_shares=True)

    def random_candidate(self, queries: Sequence[Query]) -> list[Ranked]:
        """Cells of the 16 x 16 map in random order."""
        spans = candidate_spans(candidate_mask(16, [16])).numpy() / 16
        scores = np.random.default_rng(0).random((len(queries), len(spans)))
        return _rank(queries, spans, scores, self.top_n)

    def density_peak(self, queries: Sequence[Query]) -> list[Ranked]:
        """Always the peaks of the training moments, under a narrow kernel."""
        starts, ends = np.array([share for query in self.train for share in query.shares]).T
        counts, edges, _ = np.histogram2d(starts, ends, _PEAK_BINS, [(0, 1), (0, 1)])
        density = gaussian_filter(counts, _PEAK_KERNEL * _PEAK_BINS, mode="constant")
        centres = (edges[1:] + edges[:-1]) / 2
        shares = np.stack(np.meshgrid(centres, centres, indexing="ij"), axis=-1).reshape(1, -1, 2)
        whole = [replace(self.train[0], duration=1.0)]
        (peaks,) = _rank(whole, shares, density.reshape(1, -1), self.top_n)
        return [(np.array(peaks) * query.duration).tolist() for query in queries]

    def density_prior(self, queries: Sequence[Query]) -> list[Ranked]:
        """Draws from the training moments' density, ranked by it (Otani et al. 2020)."""
        return _rank_draws(queries, self._density, self.top_n)

    def prior_by_verb(self, queries: Sequence[Query]) -> list[Ranked]:
        """The same, with a density of its own for each of the commonest verbs."""
        groups = defaultdict(list)
        for index, query in enumerate(queries):
            verb = self.verb(query.sentence)
            groups[verb if verb in self._verb_densities else None].append(index)
        answers: dict[int, Ranked] = {}
        for verb, indices in groups.items():
            density = self._verb_densities.get(verb, self._density)
            ranked = _rank_draws([queries[i] for i in indices], density, self.top_n)
            answers.update(zip(indices, ranked, strict=True))
        return [answers[index] for index in range(len(queries))]

    def verb(self, sentence: str) -> str | None:
        """The stem of the first word that the training sentences also use with -ing."""
        return next((s for s in map(stem, tokenize(sentence)) if s in self._verb_stems), None)

    @cached_property
    def _verb_stems(self) -> set[str]:
        words = {word for query in self.train for word in tokenize(query.sentence)}
        return {stem(word) for word in words if word.endswith("ing")} - _AUXILIARY_STEMS

    @cached_property
    def _density(self) -> MomentDensity:
        if not self.train:
            raise UserError("a density prior needs labelled training moments")
        return MomentDensity(np.array([share for query in self.train for share in query.shares]))

    @cached_property
    def _verb_densities(self) -> dict[str | None, MomentDensity]:
        shares: dict[str | None, list[Window]] = defaultdict(list)
        for query in self.train:
            shares[self.verb(query.sentence)] += query.shares
        counts = Counter({verb: len(moments) for verb, moments in shares.items() if verb})
        return {
            verb: MomentDensity(np.array(shares[verb]))
            for verb, count in counts.most_common(_VERBS)
            if count >= _FEWEST_MOMENTS
        }


def _rank_draws(queries: Sequence[Query], density: MomentDensity, top_n: int) -> list[Ranked]:
    draws = density.sample(len(queries) * _DRAWS, np.random.default_rng(0))
    draws = draws.reshape(len(queries), _DRAWS, 2).clip(0, 1)
    return _rank(queries, draws, density(draws), top_n)


def _rank(
    queries: Sequence[Query], shares: np.ndarray, scores: np.ndarray, top_n: int
) -> list[Ranked]:
    picks = temporal_nms(torch.from_numpy(shares), torch.from_numpy(scores), _NMS, top_n).numpy()
    shares = np.broadcast_to(shares, (*scores.shape, 2))
    return [
        (row[picked[picked >= 0]] * query.duration).tolist()
        for row, picked, query in zip(shares, picks, queries, strict=True)
    ]
