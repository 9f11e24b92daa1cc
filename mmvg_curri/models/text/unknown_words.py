"""Noticing sentences that a word source cannot read."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from mmvg_curri.structures import Query
from mmvg_curri.utils.errors import UserError, warn

_WARNING_SHARE, _FAULT_SHARE = 0.2, 0.4


def check_words(encoder: Any, queries: Sequence[Query], where: object, training: bool) -> None:
    """Warn where many words have no vector. In the `training` split, too many are a fault.

    Args:
        encoder: A text encoder. Its ``words`` may have ``unknown(sentences)``, which gives each
            occurrence of a word without a vector, and the number of all words.
    """
    find = getattr(getattr(encoder, "words", None), "unknown", None)
    if find is None:
        return
    unknown, total = find([query.sentence for query in queries])
    share = len(unknown) / max(total, 1)
    if share <= _WARNING_SHARE:
        return
    commonest = ", ".join(repr(word) for word, _ in Counter(unknown).most_common(3))
    finding = f"{where}: {share:.0%} of the words are unknown and have no vector ({commonest})"
    if training and share > _FAULT_SHARE:
        raise UserError(
            f"{finding}; set model.text_encoder.words to vectors of this language, or to a "
            "multilingual encoder such as HuggingFaceWords with "
            "name='sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2'"
        )
    warn(f"{finding}, so the model cannot read them")
