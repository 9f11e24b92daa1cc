"""The same as ``mmvg-curri extract-features``."""

from mmvg_curri.cli import run_tool

if __name__ == "__main__":
    run_tool("extract_features")
