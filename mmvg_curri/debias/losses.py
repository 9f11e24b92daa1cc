"""What a negative video costs, for a model that should find nothing in it.

Each loss has two kinds. "l1" is the paper's: a bounded distance from "nothing here", whose slope
fades on a confident mistake. "bce" is a cross-entropy, whose slope does not.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmvg_curri.utils.errors import UserError

# Models mask with -inf, -1e30 or -1e4. No trained logit comes near.
MASKED = -5e3


def check_kind(kind: str) -> None:
    """Refuse an unknown kind of loss."""
    if kind not in ("l1", "bce"):
        raise UserError(f"negative_loss must be 'l1' or 'bce', got {kind!r}")


def _check(logits: Tensor, kind: str, mask: Tensor | None) -> None:
    check_kind(kind)
    if logits.dim() != 2:
        raise UserError(
            f"logits must be (rows, candidates), got shape {tuple(logits.shape)}; "
            "flatten a map with .flatten(1)"
        )
    if mask is not None and (mask.shape != logits.shape or mask.dtype != torch.bool):
        raise UserError(
            f"mask must be bool of shape {tuple(logits.shape)}, "
            f"got {mask.dtype} of shape {tuple(mask.shape)}"
        )


def sigmoid_loss(logits: Tensor, kind: str = "l1", mask: Tensor | None = None) -> Tensor:
    """(M,) how far the sigmoids of (M, K) `logits` are from zero, as a mean over candidates.

    Args:
        mask: (M, K) bool, true on the candidates that count.
    """
    _check(logits, kind, mask)
    costs = logits.sigmoid() if kind == "l1" else F.softplus(logits)
    if mask is None:
        return costs.mean(dim=1)
    return costs.masked_fill(~mask, 0).sum(dim=1) / mask.sum(dim=1).clamp(min=1)


def softmax_loss(logits: Tensor, kind: str = "bce", mask: Tensor | None = None) -> Tensor:
    """(M,) how far the softmax of (M, K) `logits` is from the flat one, which says nothing.

    Only equal logits cost nothing, and adding a number to them all changes no cost. "l1" is the
    total variation distance, and "bce" the cross-entropy from flat less its least value.

    Args:
        mask: (M, K) bool, true on the candidates that count. Masked logits never count.
    """
    _check(logits, kind, mask)
    real = ~(logits < MASKED) if mask is None else mask & ~(logits < MASKED)
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    count = real.sum(dim=1, keepdim=True).clamp(min=1).to(logits.dtype)
    log_p = logits.masked_fill(~real, torch.finfo(logits.dtype).min).log_softmax(dim=1)
    costs = (log_p.exp() - 1 / count).abs() / 2 if kind == "l1" else -(log_p + count.log()) / count
    return costs.masked_fill(~real, 0).sum(dim=1)


@torch.no_grad()
def normalised_form(logits: Tensor) -> str | None:
    """What (M, K) `logits` really are, if each row is one distribution or two side by side."""
    logits = logits.float()
    forms = {
        "probabilities": logits.masked_fill(logits < MASKED, 0),
        "log-probabilities": logits.exp(),
        "the logits of probabilities": logits.sigmoid(),
    }
    # Logits that start at zero also sum to round numbers.
    if not len(logits) or not logits.any():
        return None
    for name, values in forms.items():
        errors = (values.sum(dim=1, keepdim=True) - values.new_tensor([1, 2])).abs()
        if values.min() >= 0 and errors.amax(dim=0).min() < 1e-4:
            return name
    return None
