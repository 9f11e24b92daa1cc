import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import nn

from mmvg_curri.debias import softmax_loss
from mmvg_curri.models import GroundingHead, match_windows


@MODELS.register_module()
class SpanHead(GroundingHead):
    """Scores each unit as a start and as an end, with one softmax over all spans."""

    def __init__(self, channels, num_units, nms_threshold=0.45):
        super().__init__(channels, num_units, nms_threshold)
        self.ends = nn.Sequential(
            nn.Conv1d(channels, channels, 5, padding=2), nn.ReLU(), nn.Conv1d(channels, 2, 1)
        )
        # (K, 2): the first and the last unit of each span.
        self.register_buffer("pairs", torch.triu_indices(num_units, num_units).T, persistent=False)

    def candidates(self):
        return (self.pairs + self.pairs.new_tensor([0, 1])).double() / self.num_units

    def forward(self, video, text):
        fused = video * text.sentence[:, None]  # (B, N, C)
        start, end = self.ends(fused.transpose(1, 2)).unbind(dim=1)
        return {"logits": start[:, self.pairs[:, 0]] + end[:, self.pairs[:, 1]]}

    def loss(self, output, windows):
        iou, _ = match_windows(self.candidates().to(windows), windows)
        return {"loss_span": F.cross_entropy(output["logits"], iou.argmax(dim=1), reduction="none")}

    def negative_loss(self, output, kind):
        return softmax_loss(output["logits"], kind)

    def decode(self, output):
        return self.candidates(), output["logits"].softmax(dim=1)
