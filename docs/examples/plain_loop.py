"""A span model in a plain loop on padded batches, without and with debiasing.

    python plain_loop.py         # on the simulated toy data
    python plain_loop.py clip    # on real features, after: mmvg-curri download charades_cd_clip

The lines marked "+" are all that debiasing adds.
"""

import argparse

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from mmvg_curri.datasets import DataSource, toy_source
from mmvg_curri.debias import Debiaser, general_recipe  # +
from mmvg_curri.moments import temporal_iou
from mmvg_curri.structures import tokenize


def clip_source():
    names = dict(train="train", val="val", iid="test_iid", ood="test_ood")
    files = {split: f"charades_cd_clip/charades_{name}.json" for split, name in names.items()}
    return DataSource(files, "charades_cd_clip/features")


class Data:
    """Each split's queries, with standardised clips and numbered words."""

    def __init__(self, source):
        self.splits = {split: source.read(split) for split in source.names}
        ids = {query.video_id for queries in self.splits.values() for query in queries}
        self.videos = {id: torch.from_numpy(source.streams(id)[0]) for id in ids}
        seen = torch.cat([self.videos[query.video_id] for query in self.splits["train"]])
        mean, deviation = seen.mean(dim=0), seen.std(dim=0)
        self.videos = {id: (clips - mean) / deviation for id, clips in self.videos.items()}
        words = {word for query in self.splits["train"] for word in tokenize(query.sentence)}
        self.words, self.width = {word: n for n, word in enumerate(sorted(words), 1)}, len(mean)

    def collate(self, queries):
        videos = [self.videos[query.video_id] for query in queries]
        numbers = [[self.words.get(word, 0) for word in tokenize(q.sentence)] for q in queries]
        words = pad_sequence([torch.tensor(row) for row in numbers], batch_first=True)
        # (B, 2), from 0 to 1. A test's label that lies outside its video is a sure miss.
        windows = torch.tensor([(query.shares or [(0, 0)])[0] for query in queries])
        ids, lengths = [q.video_id for q in queries], torch.tensor([len(v) for v in videos])
        return ids, pad_sequence(videos, batch_first=True), lengths, words, windows


class SpanModel(nn.Module):
    """Gives each clip a logit for being the start, and one for being the end."""

    def __init__(self, data, width=64):
        super().__init__()
        self.clips = nn.Linear(data.width, width)
        self.words = nn.EmbeddingBag(len(data.words) + 1, width, padding_idx=0)
        self.places = nn.Linear(2, width)
        self.ends = nn.Sequential(
            nn.Conv1d(width, width, 5, padding=2), nn.ReLU(), nn.Conv1d(width, 2, 5, padding=2)
        )

    def forward(self, clips, lengths, words):
        """The two kinds of logits, and the states of clips and sentence before they meet."""
        states, sentence = self.clips(clips), self.words(words)
        shares = torch.arange(clips.shape[1]) / lengths[:, None]
        fused = states * sentence[:, None] + self.places(torch.stack([shares, shares**2], dim=2))
        padding = (shares >= 1)[:, None]
        logits = self.ends(fused.transpose(1, 2).masked_fill(padding, 0))
        return *logits.masked_fill(padding, -torch.inf).unbind(dim=1), states, sentence


def train(data, epochs, debiased):
    model = SpanModel(data)
    loader = DataLoader(data.splits["train"], 32, shuffle=True, collate_fn=data.collate)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.002)
    debiaser = Debiaser(general_recipe(), scores="softmax")  # +
    for epoch in range(1, epochs + 1):
        for ids, clips, lengths, words, windows in loader:
            if debiased:  # +
                batch = debiaser(clips, windows, ids, epoch, lengths)  # +
                clips, windows = batch.clips, batch.windows  # +
            start, end, states, sentence = model(clips, lengths, words)
            first, after = (windows * lengths[:, None]).round().long().unbind(dim=1)
            first, last = first.minimum(lengths - 1), (after - 1).clamp(min=0)
            loss = F.cross_entropy(start, first) + F.cross_entropy(end, last)
            if debiased:  # +
                loss += debiaser.batch_loss(batch, states, sentence)  # +
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return model


@torch.no_grad()
def recall(model, data, split):
    _, clips, lengths, words, windows = data.collate(data.splits[split])
    start, end, *_ = model(clips, lengths, words)
    chances = start.softmax(dim=1)[:, :, None] * end.softmax(dim=1)[:, None]
    best = chances.triu().flatten(1).argmax(dim=1)
    spans = torch.stack([best // clips.shape[1], best % clips.shape[1] + 1], dim=1)
    return 100 * (temporal_iou(spans / lengths[:, None], windows) > 0.5).float().mean().item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", nargs="?", choices=["toy", "clip"], default="toy")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    args = parser.parse_args()
    data = Data(clip_source() if args.data == "clip" else toy_source())
    for seed in args.seeds:
        for name in ("plain", "debiased"):
            torch.manual_seed(seed)
            model = train(data, epochs=5, debiased=name == "debiased")
            iid, ood = (recall(model, data, split) for split in ("iid", "ood"))
            print(f"seed {seed}, {name}: R1@0.5 iid {iid:.1f}, ood {ood:.1f}")
