"""Draw live_cells.png. From the repository root: python docs/images/draw_live_cells.py"""

from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import torch
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch, Rectangle

from mmvg_curri.ops.geometry import cover, trace_cells
from mmvg_curri.ops.transforms import tile_size

SIZE, KERNEL_SIZE, NUM_LAYERS = 16, 5, 8
COLOURS = {"zero": "#e6e6e6", "live, never read": "#f3c98b", "active: live and needed": "#6fb1e0"}
TILE_STYLE: dict[str, Any] = {"fill": False, "edgecolor": "#10263b", "linewidth": 0.8}


def main() -> None:
    trace = trace_cells(torch.ones(SIZE, SIZE, dtype=torch.bool).triu(), KERNEL_SIZE, NUM_LAYERS)
    tile = tile_size(KERNEL_SIZE)
    covers = [cover(cells.active, tile) for cells in trace]
    # Each layer tiles its input only if that takes fewer tiles than its output.
    tiled = {i if len(covers[i]) < len(covers[i + 1]) else i + 1 for i in range(NUM_LAYERS)}

    figure, axes = plt.subplots(2, 5, figsize=(12, 6), layout="constrained")
    limit = len(trace[0].active) / 2
    for depth, (cells, panel) in enumerate(zip(trace, axes.flat, strict=False)):
        half = len(cells.active) / 2
        kinds = (cells.live_count > 0).long() + cells.active.long()
        colours = ListedColormap(list(COLOURS.values()))
        panel.imshow(kinds, cmap=colours, vmin=0, vmax=2, extent=(-half, half, half, -half))
        if depth in tiled:
            for top, left in covers[depth].tolist():
                panel.add_patch(Rectangle((left - half, top - half), tile, tile, **TILE_STYLE))
        name = f"after layer {depth}" if depth else "padded input"
        title = f"{name}\n{int(cells.active.sum()):,} of {cells.active.numel():,} cells"
        panel.set(xlim=(-limit, limit), ylim=(limit, -limit), title=title)
    for panel in axes.flat:
        panel.axis("off")
    legend = [Patch(color=colour, label=label) for label, colour in COLOURS.items()]
    legend.append(Patch(label=f"{tile} x {tile} tile", **TILE_STYLE))
    axes.flat[-1].legend(handles=legend, loc="center", frameon=False, fontsize=11)
    figure.savefig(Path(__file__).with_name("live_cells.png"), dpi=100, bbox_inches="tight")


if __name__ == "__main__":
    main()
