"""The parameter names of the original 2D-TAN release, mapped to ours."""

from collections.abc import Mapping

from torch import Tensor

from mmvg_curri.utils.errors import UserError

# Their 1 x 1 convolutions are our linear layers.
_POINTWISE = {
    "frame_layer.vis_conv.": "backbone.project.",
    "fusion_layer.vis_conv.": "head.project.",
    "pred_layer.": "head.score.",
}
_PREFIXES = {
    **_POINTWISE,
    "fusion_layer.textual_encoder.": "text_encoder.lstm.",
    "fusion_layer.tex_linear.": "text_encoder.project.",
    "map_layer.convs.": "head.context.convs.",
}


def from_release(weights: object, where: str) -> dict[str, Tensor]:
    """A release state dict under our names and shapes. It holds no word vectors."""
    if not isinstance(weights, Mapping):
        raise UserError(f"{where}: not a state dict of the 2D-TAN release")
    converted = {}
    for stored, weight in weights.items():
        name = str(stored).removeprefix("module.")
        prefix = next((prefix for prefix in _PREFIXES if name.startswith(prefix)), None)
        if prefix is None or not isinstance(weight, Tensor):
            raise UserError(
                f"{where}: {name!r} is no weight of the release's 'pool' models, the ones we match"
            )
        pointwise = prefix in _POINTWISE and weight.dim() > 2
        converted[name.replace(prefix, _PREFIXES[prefix])] = (
            weight.flatten(1) if pointwise else weight
        )
    return converted
