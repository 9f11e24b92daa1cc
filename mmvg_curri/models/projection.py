"""A backbone and a text encoder that only project, for heads that read sequences themselves."""

from collections.abc import Sequence

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmvg_curri.models.backbones import pool_units
from mmvg_curri.models.members import FastDropout
from mmvg_curri.models.text.encoder import EncodedText
from mmvg_curri.structures import Query
from mmvg_curri.utils.errors import UserError


def _projection(width: int, channels: int, layers: int, dropout: float, norm: bool) -> nn.Module:
    if layers < 1 or not 0 <= dropout < 1:
        raise UserError(f"need num_layers from 1 and dropout below 1, got {layers} and {dropout}")
    rounds = []
    for index, inputs in enumerate([width] + [channels] * (layers - 1), 1):
        first = nn.LayerNorm(inputs) if norm else nn.Identity()
        last = nn.ReLU() if index < layers else nn.Identity()
        rounds.append(nn.Sequential(first, FastDropout(dropout), nn.Linear(inputs, channels), last))
    return nn.Sequential(*rounds)


@MODELS.register_module()
class ProjectionBackbone(nn.Module):
    """Averages clips into units, then rounds of layer norm, dropout and a linear layer.

    Args:
        positions: First append each unit's start and end, as shares of the video times this.
            1 suits clips of length 1. Standardised clips are longer, and would drown them.
    """

    def __init__(
        self,
        in_channels: int,
        channels: int = 256,
        num_units: int = 32,
        num_layers: int = 1,
        dropout: float = 0.0,
        norm: bool = False,
        positions: float = 0.0,
    ) -> None:
        super().__init__()
        self.num_units, self.positions = num_units, positions
        width = in_channels + 2 * bool(positions)
        self.layers = _projection(width, channels, num_layers, dropout, norm)

    def forward(self, clips: Tensor) -> Tensor:
        """(B, T, in_channels) to (B, num_units, channels)."""
        units = pool_units(clips, self.num_units)
        if self.positions:
            edges = torch.linspace(0, self.positions, self.num_units + 1).to(units).unfold(0, 2, 1)
            units = torch.cat([units, edges.expand(len(units), -1, -1)], dim=2)
        return self.layers(units)


@MODELS.register_module()
class ProjectionTextEncoder(nn.Module):
    """The same rounds on each vector of a word source. The sentence is the words' mean."""

    def __init__(
        self,
        words: dict,
        channels: int = 256,
        num_layers: int = 1,
        dropout: float = 0.0,
        norm: bool = False,
    ) -> None:
        super().__init__()
        self.words = MODELS.build(words)
        self.layers = _projection(self.words.width, channels, num_layers, dropout, norm)

    def forward(self, queries: Sequence[Query]) -> EncodedText:
        """Look the words up and encode them."""
        return self.encode(*self.words(queries))

    def encode(self, vectors: Tensor, lengths: Tensor) -> EncodedText:
        """Encode (B, W, width) `vectors`, of which the first (B,) `lengths` are words."""
        vectors = vectors.to(next(self.layers.parameters()))
        lengths = lengths.to(vectors.device)[:, None]
        mask = torch.arange(vectors.shape[1], device=vectors.device) < lengths
        states = self.layers(vectors) * mask[..., None]
        return EncodedText(states, mask, states.sum(dim=1) / lengths)
