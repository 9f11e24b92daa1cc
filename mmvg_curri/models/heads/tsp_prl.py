"""Tree-structured policy with progressive reinforcement learning (Wu et al., AAAI 2020)."""

from collections import defaultdict

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmvg_curri.models.heads.base import GroundingHead, HeadOutput
from mmvg_curri.models.heads.layers import masked_mean, mlp
from mmvg_curri.models.text.encoder import EncodedText
from mmvg_curri.moments.iou import signed_iou
from mmvg_curri.utils.errors import UserError

_SAMPLES, _BRANCHES, _MOST_ACTIONS = 10, 5, 4
_SCALES = (1.2, 1.5, 1 / 1.2, 1 / 1.5)
_FIRST_WINDOW = (0.25, 0.75)


@MODELS.register_module()
class TSPPRL(GroundingHead):
    """An agent edits one window: a root policy picks a branch, and that branch's leaf an action.

    The policies learn by advantage actor-critic, from rewards alone. A last network predicts each
    visited window's IoU, which ranks them; those are the "logits" that the negatives push down.

    Args:
        turn_steps: Leaves and root take turns at learning, for this many updates each.
    """

    scales: Tensor
    shifts: Tensor
    updates: Tensor

    def __init__(
        self,
        channels: int = 1024,
        num_units: int = 32,
        num_steps: int = 20,
        discount: float = 0.4,
        entropy_weight: float = 0.1,
        turn_steps: int = 200,
        nms_threshold: float | None = 0.45,
    ) -> None:
        super().__init__(channels, num_units, nms_threshold)
        if min(num_steps, turn_steps) < 1:
            raise UserError("TSPPRL needs num_steps and turn_steps from 1")
        self.num_steps, self.turn_steps = num_steps, turn_steps
        self.discount, self.entropy_weight = discount, entropy_weight
        self.whole, self.local = (nn.Linear(_SAMPLES * channels, channels) for _ in range(2))
        self.place, self.gates = nn.Linear(2, channels), nn.Linear(channels, 3 * channels)
        self.state, self.memory = nn.Linear(3 * channels, channels), nn.GRUCell(channels, channels)
        # Each gives its policy's logits, and last its value.
        self.root = nn.Linear(channels, _BRANCHES + 1)
        self.leaves = nn.Linear(channels, _BRANCHES * (_MOST_ACTIONS + 1))
        self.alignment = mlp(channels, max(channels // 4, 32), max(channels // 8, 16), 1)
        # By branch and action. A shifting branch moves both ends, the start or the end.
        scales, ends = torch.ones(_BRANCHES, _MOST_ACTIONS), [[1, 1], [1, 0], [0, 1], [0, 0]]
        scales[0] = torch.tensor(_SCALES)
        strides = torch.tensor([0, -0.1, 0.1, -1 / num_units, 1 / num_units])
        self.register_buffer("scales", scales, persistent=False)
        self.register_buffer(
            "shifts", strides[:, None, None] * torch.tensor(ends), persistent=False
        )
        self.register_buffer("updates", torch.zeros((), dtype=torch.long))

    def edits(self, window: Tensor) -> Tensor:
        """(B, branches, actions, 2): what each action makes of (B, 2) windows."""
        centre = window.mean(dim=1)[:, None, None, None]
        scaled = centre + (window[:, None, None] - centre) * self.scales[..., None]
        return (scaled + self.shifts).clamp(0, 1)

    def forward(self, video: Tensor, text: EncodedText) -> HeadOutput:
        """An episode of S steps. In training, the policy whose turn it is samples its actions.

        Returns:
            (B, S + 1, 2) "windows" and their (B, S + 1) "logits"; and for each step that policy's
            "log_chance", "entropy" and "value", and each branch's (B, S, 5, 2) "greedy" window.
        """
        rows, roots_turn = torch.arange(len(video), device=video.device), self._roots_turn()
        window = self.shifts.new_tensor(_FIRST_WINDOW).expand(len(video), 2)
        gates = self.gates(text.sentence).sigmoid()
        whole = _unit(self.whole(self._sample(video, window.new_tensor([[0, 1]]))))
        unused = (self.scales == 1) & ~self.shifts.any(dim=2)
        memory, steps = None, defaultdict(list)
        for step in range(self.num_steps + 1):
            local = _unit(self.local(self._sample(video, window)))
            state = self.state(
                gates * torch.cat([whole, local, _unit(self.place(window))], 1)
            ).relu()
            steps["windows"].append(window)
            steps["logits"].append(self.alignment(state)[:, 0])
            if step == self.num_steps:
                break
            memory = self.memory(state, memory)
            root, leaves = self.root(memory), self.leaves(memory).unflatten(1, (_BRANCHES, -1))
            actions = leaves[..., :-1].masked_fill(unused, -1e4)
            branch = _pick(root[:, :-1], self.training and roots_turn)
            action = _pick(actions[rows, branch], self.training and not roots_turn)
            leaf = torch.cat([actions[rows, branch], leaves[rows, branch, -1:]], dim=1)
            # The resting policy stays in the graph, since distributed training expects that.
            active, picked, resting = (root, branch, leaf) if roots_turn else (leaf, action, root)
            log_p = active[:, :-1].log_softmax(dim=1)
            steps["log_chance"].append(log_p[rows, picked])
            steps["entropy"].append(-(log_p.exp() * log_p).sum(dim=1))
            steps["value"].append(active[:, -1] + 0 * resting[:, -1])
            edits = self.edits(window)
            best = actions.argmax(dim=2)[..., None, None].expand(-1, -1, 1, 2)
            steps["greedy"].append(edits.gather(2, best)[:, :, 0])
            edited = edits[rows, branch, action]
            window = torch.where(_empty(window)[:, None], window, edited)
        return {name: torch.stack(values, dim=1) for name, values in steps.items()}

    def loss(self, output: HeadOutput, windows: Tensor) -> dict[str, Tensor]:
        """The actor's and the critic's losses of the policy whose turn it is, and the IoU's."""
        iou = _best_iou(output["windows"], windows)
        alive = ~_empty(output["windows"][:, :-1])
        if self._roots_turn():
            rewards = root_rewards(iou, _best_iou(output["greedy"], windows[:, None]))
        else:
            rewards = leaf_rewards(iou)
        if self.training:
            self.updates += 1
        later = torch.arange(self.num_steps, device=iou.device)
        discounts = (self.discount ** (later[:, None] - later).clamp(min=0).to(iou)).tril()
        advantage = (rewards * alive) @ discounts - output["value"]
        actor = -output["log_chance"] * advantage.detach() - self.entropy_weight * output["entropy"]
        bce = F.binary_cross_entropy_with_logits(
            output["logits"], iou.clamp(min=0), reduction="none"
        )
        return {
            "loss_actor": masked_mean(actor, alive),
            "loss_critic": masked_mean(advantage.square(), alive),
            "loss_iou": masked_mean(bce, iou > 0),
        }

    def decode(self, output: HeadOutput) -> tuple[Tensor, Tensor]:
        """The visited windows, by their predicted IoU."""
        return output["windows"], output["logits"].sigmoid()

    def _roots_turn(self) -> bool:
        return bool(self.updates // self.turn_steps % 2)

    def _sample(self, video: Tensor, window: Tensor) -> Tensor:
        """(B, 10 * C): evenly spaced units of each (B, 2) window."""
        steps = (torch.arange(_SAMPLES, device=video.device) + 0.5) / _SAMPLES
        places = ((window[:, :1] + steps * window.diff(dim=1)) * self.num_units).long()
        places = places.clamp(0, self.num_units - 1)[..., None]
        return video.gather(1, places.expand(len(video), -1, video.shape[2])).flatten(1)


def leaf_rewards(iou: Tensor) -> Tensor:
    """(B, S) from the signed IoUs of (B, S + 1) visited windows."""
    before, after = iou[:, :-1], iou[:, 1:]
    risen = torch.where(before < 0, -1, 1 + after * (after > 0.5))
    return torch.where(after > before, risen, torch.where(after < 0, -1, -0.1))


def root_rewards(iou: Tensor, greedy: Tensor) -> Tensor:
    """(B, S), given also the (B, S, 5) IoUs that each branch would have reached."""
    shortfall = greedy.amax(dim=2) - iou[:, 1:]
    return iou.diff(dim=1) + torch.where(shortfall <= 0, 1, -shortfall)


def _best_iou(visited: Tensor, labels: Tensor) -> Tensor:
    return signed_iou(visited[..., None, :], labels[..., None, :, :]).amax(dim=-1)


def _empty(windows: Tensor) -> Tensor:
    return windows[..., 1] <= windows[..., 0]


def _unit(values: Tensor) -> Tensor:
    # Entries of about 1: at length 1, a narrow model takes too many steps to read them.
    return F.normalize(values, dim=1).relu() * values.shape[1] ** 0.5


def _pick(logits: Tensor, sample: bool) -> Tensor:
    # The Gumbel trick, which leaves NaN for the loss to report.
    noise = -torch.empty_like(logits, dtype=torch.float32).exponential_().log() if sample else 0
    return (logits.detach() + noise).argmax(dim=1)
