"""``python -m mmvg_curri``, the same as ``mmvg-curri``."""

import sys

from mmvg_curri.cli import main

if __name__ == "__main__":
    sys.exit(main())
