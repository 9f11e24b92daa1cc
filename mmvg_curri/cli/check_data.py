"""Report what a config's data holds and lacks, before any training."""

import argparse
import json
from dataclasses import asdict

from mmvg_curri.cli import options
from mmvg_curri.utils.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command line."""
    options.add_config(parser)
    parser.add_argument("--json", action="store_true", help="print one object")


def run(args: argparse.Namespace) -> None:
    """Print the report. Faults that would stop training make the exit status 1."""
    from mmvg_curri.apis.checking import check

    report = check(options.config_from(args))
    print(json.dumps(asdict(report)) if args.json else report.text())
    if report.errors:
        raise UserError(f"training would stop: {report.errors[-1]}")
