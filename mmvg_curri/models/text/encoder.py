"""Sentences as a head takes them, the LSTM that encodes them, and words that it cannot read."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn
from torch.compiler import is_compiling
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from mmvg_curri.structures import Query
from mmvg_curri.utils.errors import UserError, warn

_WARNING_SHARE, _FAULT_SHARE = 0.2, 0.4


class EncodedText(NamedTuple):
    """B encoded queries."""

    words: Tensor
    """(B, W, C)."""
    mask: Tensor
    """(B, W) bool, true on real words."""
    sentence: Tensor
    """(B, C)."""

    def take(self, rows: Tensor) -> "EncodedText":
        """The queries at (M,) `rows`, which may repeat."""
        return EncodedText(*(part.index_select(0, rows) for part in self))


@MODELS.register_module()
class LSTMTextEncoder(nn.Module):
    """Encodes queries with an LSTM, whose final state gives the sentence vector.

    Args:
        words: The config of a module with a `width` that maps queries to (B, W, width) vectors
            and (B,) lengths on the CPU.
        mean_pooling: Take the mean of the word states in place of the final one.
    """

    def __init__(
        self,
        words: dict,
        channels: int = 512,
        num_layers: int = 3,
        bidirectional: bool = False,
        mean_pooling: bool = False,
    ) -> None:
        super().__init__()
        self.mean_pooling = mean_pooling
        self.words = MODELS.build(words)
        hidden = channels // 2 if bidirectional else channels
        self.lstm = nn.LSTM(
            self.words.width, hidden, num_layers, batch_first=True, bidirectional=bidirectional
        )
        self.project = nn.Linear(channels, channels)

    def forward(self, queries: Sequence[Query]) -> EncodedText:
        """Look the words up and encode them."""
        return self.encode(*self.words(queries))

    def encode(self, vectors: Tensor, lengths: Tensor) -> EncodedText:
        """Encode (B, W, width) `vectors`, of which the first (B,) `lengths` are words."""
        vectors = vectors.to(self.project.weight, non_blocking=True)
        ends = lengths.to(vectors.device, non_blocking=True)
        mask = torch.arange(vectors.shape[1], device=vectors.device) < ends[:, None]
        # Recurrence compounds rounding, and is a small part of the cost.
        with torch.autocast(vectors.device.type, enabled=False):
            if self.lstm.bidirectional and self.lstm.num_layers == 1 and is_compiling():
                states, final = self._both_ways_unpacked(vectors, ends)
            elif self.lstm.bidirectional:
                packed = pack_padded_sequence(vectors, lengths, True, enforce_sorted=False)
                packed, (last, _) = self.lstm(packed)
                states = pad_packed_sequence(packed, True, total_length=vectors.shape[1])[0]
                final = torch.cat([last[-2], last[-1]], dim=1)
            else:
                # Padding comes after the words, so it cannot reach them; unpacked is faster.
                states = self.lstm(vectors)[0]
                final = states[torch.arange(len(states), device=states.device), ends - 1]
            states = states * mask[..., None]
            summary = states.sum(dim=1) / ends[:, None] if self.mean_pooling else final
            return EncodedText(states, mask, self.project(summary))

    def _both_ways_unpacked(self, vectors: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
        """One layer's states and its final one, for an exported program, which cannot pack.

        Each direction gets a copy in which the padding comes after the words.
        """
        count, rows = vectors.shape[1], torch.arange(len(vectors), device=vectors.device)
        places, half = torch.arange(count, device=vectors.device), self.lstm.hidden_size
        late = vectors[rows[:, None], (places + ends[:, None]) % count]
        back = self.lstm(late)[0][rows[:, None], (places - ends[:, None]) % count, half:]
        forth = self.lstm(vectors)[0][..., :half]
        return torch.cat([forth, back], dim=2), torch.cat(
            [forth[rows, ends - 1], back[:, 0]], dim=1
        )


def unknown_words(encoder: Any, sentences: Sequence[str]) -> tuple[list[str], int]:
    """Each occurrence of a word that a text encoder has no vector for, and the number of words.

    Its ``words`` tell by a method ``unknown(sentences)``. Without one, all count as known.
    """
    find = getattr(getattr(encoder, "words", None), "unknown", None)
    return find(sentences) if find else ([], 0)


def check_words(encoder: Any, queries: Sequence[Query], where: object, training: bool) -> None:
    """Warn where many words have no vector. In the `training` split, too many are a fault."""
    unknown, total = unknown_words(encoder, [query.sentence for query in queries])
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
