"""The same as ``mmvg-curri download``."""

from mmvg_curri.cli import run_tool

if __name__ == "__main__":
    run_tool("download")
