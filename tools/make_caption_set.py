"""The same as ``mmvg-curri make-caption-set``."""

from mmvg_curri.cli import run_tool

if __name__ == "__main__":
    run_tool("make_caption_set")
