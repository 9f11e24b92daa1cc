"""The negatives in a plain PyTorch loop, on a simulated task."""

import torch
import torch.nn.functional as F

from mmvg_curri.models.negatives import CrossVideoClipNA, CrossVideoNA, SelfShuffleNA

torch.manual_seed(0)
negatives = [(1, CrossVideoClipNA()), (50, CrossVideoNA()), (100, SelfShuffleNA())]
model = torch.nn.Bilinear(16, 16, 1)  # Any model that scores (clip, query) pairs.
optimizer = torch.optim.Adam(model.parameters(), lr=0.03)


def score(clips, queries):
    return model(clips, queries[:, None].expand_as(clips).contiguous())[..., 0]


for step in range(151):
    clips, video_ids = torch.randn(16, 8, 16), torch.arange(16)  # (B, T, D) and (B,)
    moment = torch.randint(8, (16,))
    queries = clips[torch.arange(16), moment]
    loss = F.binary_cross_entropy_with_logits(score(clips, queries), F.one_hot(moment, 8).float())
    for start, negative in negatives:
        if step >= start:
            fake, rows, _ = negative(clips, video_ids)  # Negative i belongs to query rows[i].
            if len(rows):
                loss = loss + score(fake, queries[rows]).sigmoid().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 50 == 0:
        print(f"step {step}: loss {loss.item():.3f}")
