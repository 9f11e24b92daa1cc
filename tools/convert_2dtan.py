"""The same as ``mmvg-curri convert-2dtan``."""

from mmvg_curri.cli import run_tool

if __name__ == "__main__":
    run_tool("convert_2dtan")
