"""A text encoder that weighs the words and ignores their order."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmvg_curri.models.members import FastDropout, MemberLinear, member_width
from mmvg_curri.models.text.encoder import EncodedText
from mmvg_curri.structures import Query


@MODELS.register_module()
class AttentionTextEncoder(nn.Module):
    """For each member, two layers on each word vector, pooled by a learnt attention.

    Args:
        words: The config of a word source, as for `LSTMTextEncoder`.
        channels: Those of all `members` together. Each member's sentence has length 1.
        keep_words: Append the mean word vector, at length 1, to the sentence; for words that
            share the features' space. Of our heads, only `EvidenceHead` takes it.
    """

    def __init__(
        self,
        words: dict,
        channels: int = 256,
        members: int = 8,
        dropout: float = 0.4,
        keep_words: bool = False,
    ) -> None:
        super().__init__()
        width = member_width(channels, members)
        self.keep_words = keep_words
        self.words = MODELS.build(words)
        self.layers = nn.Sequential(
            FastDropout(dropout),
            MemberLinear(members, self.words.width, width),
            nn.ReLU(),
            MemberLinear(members, width, width),
        )
        self.attention = MemberLinear(members, width, 1)

    def forward(self, queries: Sequence[Query]) -> EncodedText:
        """Look the words up and encode them."""
        return self.encode(*self.words(queries))

    def encode(self, vectors: Tensor, lengths: Tensor) -> EncodedText:
        """Encode (B, W, width) `vectors`, of which the first (B,) `lengths` are words."""
        vectors = vectors.to(self.attention.weight)
        real = torch.arange(vectors.shape[1]) < lengths.cpu()[:, None]
        mask, rows = real.to(vectors.device), vectors.flatten(0, 1)
        if torch.compiler.is_compiling():  # An exported program has fixed shapes.
            states = self.layers(rows.T[None]) * mask.flatten()
        else:
            # Only the real words go through the layers: most of a batch is padding.
            places = real.flatten().nonzero()[:, 0].to(vectors.device)
            words = self.layers(rows.index_select(0, places).T[None])
            states = words.new_zeros(*words.shape[:2], len(rows)).index_copy(2, places, words)
        states = states.unflatten(2, mask.shape)
        weights = self.attention(states).masked_fill(~mask, -torch.inf).softmax(dim=3)
        sentence = F.normalize((states * weights).sum(dim=3), dim=1).flatten(0, 1).T
        if self.keep_words:
            mean = F.normalize((vectors * mask[..., None]).sum(dim=1))
            sentence = torch.cat([sentence, mean], dim=1)
        return EncodedText(states.flatten(0, 1).permute(1, 2, 0), mask, sentence)
