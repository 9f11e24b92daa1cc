"""The same as ``mmvg-curri export``."""

from mmvg_curri.cli import run_tool

if __name__ == "__main__":
    run_tool("export")
