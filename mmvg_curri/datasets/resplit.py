"""Splits under a changing distribution, after Yuan et al. (2021)."""

from collections.abc import Sequence

import numpy as np

from mmvg_curri.moments.density import MomentDensity
from mmvg_curri.structures import Query
from mmvg_curri.structures.video_ids import source_video
from mmvg_curri.utils.errors import UserError


def resplit(
    queries: Sequence[Query], ood: float = 0.2, val: float = 0.05, iid: float = 0.05, seed: int = 0
) -> dict[str, list[Query]]:
    """Send the videos whose moments are rarest to ood, and deal the rest out at random.

    Args:
        ood, val, iid: Shares of all queries. Whole videos move, so each is met only nearly.
            Segments named ``<source>_<start>_<end>`` move with their source.
    """
    if min(ood, val, iid) <= 0 or not ood + val + iid < 1:
        raise UserError("the shares of ood, val and iid must be above 0 and sum to less than 1")
    # Sorted, so that the order of the input does not matter.
    videos, owner, sizes = np.unique(
        [source_video(query.video_id, query.duration) for query in queries],
        return_inverse=True,
        return_counts=True,
    )
    labels = [(video, share) for video, q in zip(owner, queries, strict=True) for share in q.shares]
    if len(videos) < 4 or not labels:
        raise UserError(
            f"four splits need four or more labelled source videos; found {len(videos)}"
        )
    label_owner, shares = (np.array(column) for column in zip(*sorted(labels), strict=True))
    total = np.bincount(label_owner, MomentDensity(shares)(shares), len(videos))
    counts = np.bincount(label_owner, minlength=len(videos))
    # A video whose labels are all empty says nothing of position, so it is not rare.
    commonness = np.where(counts > 0, total / np.maximum(counts, 1), np.inf)
    remaining = np.argsort(commonness, kind="stable")
    names = np.full(len(videos), "train", dtype=object)
    for spare, (name, share) in zip(
        (3, 2, 1), {"ood": ood, "val": val, "iid": iid}.items(), strict=True
    ):
        enough = np.searchsorted(sizes[remaining].cumsum(), share * len(queries)) + 1
        taken = min(enough, len(remaining) - spare)
        names[remaining[:taken]] = name
        remaining = np.random.default_rng(seed).permutation(remaining[taken:])
    return {
        name: [query for query, home in zip(queries, names[owner], strict=True) if home == name]
        for name in ("train", "val", "iid", "ood")
    }
