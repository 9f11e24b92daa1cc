"""Signs that answers are not what they are read as: [start, end] in seconds, best first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from mmvg_curri.datasets.annotations import look_like_shares
from mmvg_curri.structures import Query, Ranked
from mmvg_curri.structures.query import UNKNOWN_DURATION

# With fewer answers, only a gross misfit shows in their range.
_FEWEST_ANSWERS = 20
_USUAL_REACH, _GROSS_REACH = (0.75, 1.3), (0, 2.5)
_FEWEST_REPEATS, _REPEATED_SHARE = 4, 0.1


def signs_of_misreading(queries: Sequence[Query], ranked: Sequence[Ranked]) -> Iterator[str]:
    """A sentence for each sign of another unit, a stretched clock or a wrong order."""
    tops = [(q, moments[0]) for q, moments in zip(queries, ranked, strict=True) if len(moments)]
    if look_like_shares([moment[1] for moments in ranked for moment in moments], queries):
        yield (
            "every answer ends by 1, so they look like shares of the video; give seconds, or "
            "--unit shares"
        )
    else:
        yield from _signs_of_another_unit([(query, top) for query, top in tops if query.windows])
    if count := sum(top[1] < top[0] for _, top in tops):
        yield (
            f"{count} of {len(tops)} best answers are reversed: they end before they start, and "
            "count as misses; give [start, end]"
        )
    yield from _signs_of_another_order([moments for moments in ranked if len(moments) > 1])


def _signs_of_another_unit(tops: Sequence[tuple[Query, Sequence[float]]]) -> Iterator[str]:
    if not tops:
        return
    ends = np.array([(top[1], max(end for _, end in query.windows)) for query, top in tops])
    known = tops[0][0].duration != UNKNOWN_DURATION
    lengths = np.array([[query.duration if known else 1] for query, _ in tops])
    answers, labels = np.percentile(ends / lengths, 95, axis=0)
    low, high = _USUAL_REACH if len(tops) >= _FEWEST_ANSWERS else _GROSS_REACH
    reach = answers / max(labels, 1e-9)
    outside = sum(top[0] >= query.duration for query, top in tops)
    # Answers that stay inside their videos cannot count in a finer unit.
    if reach > high and not (known and answers <= 1.1) or outside > len(tops) / 2:
        if reach > 300:
            guess = "milliseconds, give --unit milliseconds"
        elif ends[:, 0].max() <= 100:
            guess = "percent of the video, give --unit percent; if frames, --unit frames --fps RATE"
        else:
            guess = "frames, give --unit frames --fps RATE"
        yield (
            f"the answers reach {reach:.3g} times as far as the labels, so they look like frames "
            f"or milliseconds, percent or a stretched clock. If they count {guess}"
        )
    elif reach < low and len(set(ends[:, 0])) > 2:
        percent = "; if percent, --unit percent" * bool(50 < ends[:, 0].max() <= 100)
        yield (
            f"the answers reach only {reach:.2f} times as far into their videos as the labels. If "
            "they count frames, or the model's clock is stretched, give --unit frames --fps RATE "
            f"with the frames that it saw a second{percent}"
        )


def _signs_of_another_order(lists: Sequence[Ranked]) -> Iterator[str]:
    scored = [[moment[2] for moment in row] for row in lists if min(map(len, row)) == 3]
    if (count := sum(scores[0] < scores[-1] for scores in scored)) > len(scored) / 2 and not any(
        a > b for scores in scored for a, b in pairwise(scores)
    ):
        yield (
            f"in {count} of {len(scored)} rows the last answer scores above the first, so the "
            "order looks reversed; recall takes the first as the best"
        )
    elif count := sum(scores[0] < max(scores) for scores in scored):
        yield (
            f"in {count} of {len(scored)} rows a later window scores above the first, as when they "
            "are listed in time order; recall takes the first as the best, so sort them by score"
        )


def notes_on_answers(ranked: Sequence[Ranked], texts: Sequence[str | None]) -> Iterator[str]:
    """How many answers name no window, with a few of them, and an answer that many queries get."""
    empty = [text for text, moments in zip(texts, ranked, strict=True) if not len(moments)]
    if empty:
        commonest = Counter(text for text in empty if text is not None).most_common(3)
        said = [repr(text[:65] + "..." * (len(text) > 65)) for text, _ in commonest]
        examples = f", such as {'; '.join(said)}" * bool(said)
        yield f"{len(empty)} of {len(ranked)} answers name no window, and count as misses{examples}"
    tops = Counter((moments[0][0], moments[0][1]) for moments in ranked if len(moments))
    for (start, end), count in tops.most_common(1):
        if count >= max(_FEWEST_REPEATS, _REPEATED_SHARE * len(ranked)):
            yield (
                f"one answer is repeated: {count} of {len(ranked)} queries get {start:g} to "
                f"{end:g} s, which may owe nothing to the video"
            )
