"""The ``mmvg-curri`` command: one module a subcommand, each with `add_arguments` and `run`.

The modules import torch only inside `run`, so that ``--help`` answers at once.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from mmvg_curri import __version__
from mmvg_curri.utils.errors import UserError

COMMANDS = (
    "train",
    "test",
    "score",
    "check_data",
    "resplit",
    "audit",
    "ablate",
    "extract_features",
    "predict",
    "demo",
    "benchmark",
    "convert_2dtan",
    "make_clip_subset",
    "make_caption_set",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand and return its exit status. MMVG_DEBUG=1 shows an error's traceback."""
    parser = _Parser(prog="mmvg-curri", description="Debiased video grounding.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        aliases = [name] if "_" in name else []
        command = commands.add_parser(
            name.replace("_", "-"), aliases=aliases, help=module.__doc__, description=module.__doc__
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Users' words, on any terminal.
    try:
        return args.run(args) or 0
    except (UserError, OSError) as error:
        if os.environ.get("MMVG_DEBUG"):
            raise
        # An error from a data worker arrives with the worker's traceback in front.
        print(f"error: {str(error).strip().splitlines()[-1]}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def run_tool(name: str) -> NoReturn:
    """Run a subcommand as the script of that name in tools/."""
    sys.exit(main([name, *sys.argv[1:]]))
