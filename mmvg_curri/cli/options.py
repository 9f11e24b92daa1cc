"""Arguments that several commands share."""

import argparse
import importlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.hub import DEFAULT_IMAGE_TEXT_MODEL

if TYPE_CHECKING:
    from mmengine.config import Config

    from mmvg_curri.apis.inferencer import GroundingInferencer


def whole_number(least: int) -> Callable[[str], int]:
    """An argument type for whole numbers from `least` up."""

    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) < 2**32:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least}, got {text!r}")
        return int(text)

    return parse


def add_config(parser: argparse.ArgumentParser) -> None:
    """The config and its overrides."""
    parser.add_argument("config", help="a config file, or the name of a shipped one")
    add_overrides(parser)


def add_overrides(parser: argparse.ArgumentParser) -> None:
    """OpenMMLab's ``--cfg-options``."""
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override config entries, such as train_cfg.max_epochs=5",
    )


def add_run(parser: argparse.ArgumentParser) -> None:
    """What training and testing both take."""
    parser.add_argument("--work-dir", help="for logs and checkpoints (default: in work_dirs/)")
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local_rank", "--local-rank", type=int, help=argparse.SUPPRESS)


def add_durations(parser: argparse.ArgumentParser) -> None:
    """Where Charades-STA's video lengths are."""
    parser.add_argument(
        "--durations",
        nargs="+",
        default=[],
        metavar="CSV",
        help="Charades_v1_*.csv, for Charades-STA (default: beside it, or in ../charades)",
    )


def add_image_model(parser: Any) -> None:
    """The Hugging Face model that looks at the frames."""
    parser.add_argument(
        "--model", default=DEFAULT_IMAGE_TEXT_MODEL, help="a name or folder (default: %(default)s)"
    )


def add_inferencer(parser: argparse.ArgumentParser) -> None:
    """What answers sentences."""
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--checkpoint", help="without one, --model answers, training-free")
    add_image_model(source)
    parser.add_argument(
        "--imports", nargs="+", default=[], metavar="MODULE", help="that register your own parts"
    )


def add_prior_weight(parser: argparse.ArgumentParser) -> None:
    """The one number by which a checkpoint trusts its position prior."""
    parser.add_argument(
        "--prior-weight",
        type=float,
        metavar="WEIGHT",
        help="1 expects moments where training had them, 0 anywhere (default: the checkpoint's)",
    )


def inferencer_from(args: argparse.Namespace) -> "GroundingInferencer":
    """Build what `add_inferencer` and `add_prior_weight` describe."""
    from mmvg_curri.apis.configs import blamed_on, look_for_modules_in
    from mmvg_curri.apis.inferencer import GroundingInferencer

    look_for_modules_in(Path.cwd())
    with blamed_on("--imports"):
        for module in args.imports:
            importlib.import_module(module)
    return GroundingInferencer(args.checkpoint, model=args.model, prior_weight=args.prior_weight)


def overrides(options: list[str]) -> dict[str, Any]:
    """Parse KEY=VALUE options as OpenMMLab does."""
    from mmengine.config import DictAction

    parsed = argparse.Namespace()
    for option in options:
        if "=" not in option:
            raise UserError(f"--cfg-options takes KEY=VALUE, got {option!r}")
    try:
        DictAction([], "options")(argparse.ArgumentParser(), parsed, options)
    except AssertionError as error:
        raise UserError(f"--cfg-options: {error}") from None
    return parsed.options


def config_from(args: argparse.Namespace, name: str | None = None) -> "Config":
    """Load a config with the command line's overrides."""
    from mmvg_curri.apis.configs import load_config

    return load_config(name or args.config, overrides(args.cfg_options))


def run_config_from(args: argparse.Namespace) -> "Config":
    """Load the config of a training or testing run."""
    cfg = config_from(args)
    cfg.launcher = args.launcher
    if args.local_rank is not None:
        os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    cfg.work_dir = args.work_dir or cfg.get("work_dir") or f"work_dirs/{run_name(cfg.filename)}"
    return cfg


def run_name(config: str) -> str:
    """A config's path below ``configs``, since twins in two folders share their file name."""
    parts = Path(config).absolute().with_suffix("").parts
    return (
        "/".join(parts[-parts[::-1].index("configs") :]) if "configs" in parts[:-1] else parts[-1]
    )
