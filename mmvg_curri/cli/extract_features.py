"""Turn a folder of videos into a feature store."""

import argparse
import sys
from pathlib import Path
from typing import Any

from mmvg_curri.cli import options
from mmvg_curri.utils.errors import UserError, some, warn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command line."""
    parser.add_argument("videos", type=Path, help="a folder, searched with its subfolders")
    parser.add_argument("out", type=Path, help="the store; videos that it holds are skipped")
    source = parser.add_mutually_exclusive_group()
    options.add_image_model(source)
    source.add_argument(
        "--config", help="an MMAction2 recogniser's, or one that sets extractor = dict(type=...)"
    )
    parser.add_argument("--checkpoint", help="the recogniser's weights")
    parser.add_argument("--clips-per-second", type=float, help="default: 1")


def run(args: argparse.Namespace) -> None:
    """Extract what is not yet done. A broken video is named, and fails the command at the end."""
    from tqdm import tqdm

    from mmvg_curri.apis.configs import blamed_on
    from mmvg_curri.datasets.manifest import read_extractor, write_extractor
    from mmvg_curri.utils.devices import tune_cpu
    from mmvg_curri.video import extraction
    from mmvg_curri.video.extractors import build_extractor

    options.name_device()
    tune_cpu()
    (videos, others), settings = extraction.find_videos(args.videos), _settings(args)
    extraction.check_store(args.out, settings)
    files = {name: args.out / f"{name}.npz" for name in videos}
    pending = {n: path for n, path in videos.items() if not extraction.is_done(files[n], path)}
    if passed := [path.name for path in others if path.parent != args.out or path.suffix != ".npz"]:
        warn(f"files passed over, since their names are not those of videos: {some(passed)}")
    if changed := [name for name in pending if files[name].exists()]:
        warn(f"videos that changed since their extraction, and are done again: {some(changed)}")
    broken = []
    if pending:
        with blamed_on(args.config or args.model):
            extractor = build_extractor(settings, args.config or args.model)
        write_extractor(args.out, read_extractor(args.out) or settings)
    for name, path in (
        bar := tqdm(pending.items(), unit="video", disable=not pending, mininterval=1)
    ):
        try:
            features = extractor.extract(path, lambda s: bar.set_postfix_str(f"{s:.0f} s", s > 60))
        except UserError as error:
            bar.write(f"broken: {error}", file=sys.stderr)
            broken.append(path.name)
        else:
            extraction.write_features(files[name], *features, path)
    done, skipped = len(pending) - len(broken), len(videos) - len(pending)
    print(f"{args.out}: {done} videos extracted, {skipped} done before, {len(broken)} broken")
    if broken:
        raise UserError(f"could not read {', '.join(broken)}")


def _settings(args: argparse.Namespace) -> dict[str, Any]:
    from mmvg_curri.apis.configs import blamed_on
    from mmvg_curri.datasets.manifest import read_extractor
    from mmvg_curri.engine.settings import plain_data
    from mmvg_curri.video.extractors import model_settings
    from mmvg_curri.video.recognizer import recognizer_settings

    args.cfg_options = []
    cfg = options.config_from(args) if args.config else None
    if bool(args.checkpoint) != (cfg is not None and "extractor" not in cfg):
        raise UserError("an MMAction2 recogniser needs both --config and --checkpoint")
    if cfg is None:
        settings = {"type": "HuggingFaceExtractor", "name": args.model}
    elif "extractor" in cfg:
        settings = plain_data(cfg.extractor)
    else:
        with blamed_on(args.config):
            settings = recognizer_settings(cfg, args.checkpoint)
    if settings.get("type") == "HuggingFaceExtractor" and "name" in settings:
        # A store goes on at its own revision, though the hub may have a later one.
        begun = read_extractor(args.out) or {}
        pinned = begun.get("revision") if begun.get("name") == settings["name"] else None
        pinned = None if Path(settings["name"]).is_dir() else pinned
        settings |= model_settings(settings["name"], settings.get("revision", pinned))
    if args.clips_per_second is not None:
        settings["clips_per_second"] = args.clips_per_second
    return {"clips_per_second": 1.0, **settings}
