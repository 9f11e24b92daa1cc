"""Get public data into the data folder: downloaded, checked, and unpacked, joined or built."""

import argparse
from pathlib import Path

from mmvg_curri.cli import options
from mmvg_curri.datasets import catalogue
from mmvg_curri.utils.errors import UserError, did_you_mean, warn
from mmvg_curri.utils.paths import data_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command line."""
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"a config, a file of --list, or a dataset: {', '.join(catalogue.DATASETS)}",
    )
    parser.add_argument("--list", action="store_true", help="only print the files and addresses")
    parser.add_argument("--labels-only", action="store_true", help="skip features and word vectors")
    parser.add_argument(
        "--mirror", metavar="URL", help="fetch each file from URL/<its path under the data folder>"
    )
    options.add_overrides(parser)


def run(args: argparse.Namespace) -> None:
    """Get what is missing, or print the catalogue."""
    if not args.names and not args.list:
        raise UserError(f"name a config or a dataset: {', '.join(catalogue.DATASETS)}")
    if args.list and args.mirror:
        raise UserError("--list prints the public addresses, and takes no --mirror")
    names = args.names or list(catalogue.DATASETS)
    if args.cfg_options and all(map(_catalogued, names)):
        raise UserError("--cfg-options needs a config")
    wanted = [_catalogued(name) or _of_config(name, args) for name in names]
    paths = list(dict.fromkeys(path for group in wanted for path in group))
    unknown = [path for path in paths if path not in catalogue.ITEMS]
    paths = [path for path in paths if path in catalogue.ITEMS]
    if args.list:
        print("\n".join(map(_described, _with_sources(paths, args.labels_only))))
        return
    from mmvg_curri.downloads import download

    download(paths, args.mirror, args.labels_only)
    if missing := [str(data_path(name)) for name in unknown if not data_path(name).exists()]:
        finding = f"the config also needs files that --list does not know: {', '.join(missing)}"
        if not args.labels_only:
            raise UserError(finding)
        warn(finding)
    print(f"The {'labels are' if args.labels_only else 'data is'} ready in {data_path('')}")


def _catalogued(name: str) -> list[str]:
    if name.rstrip("/") in catalogue.ITEMS:
        return [name.rstrip("/")]
    return [item.path for item in catalogue.DATASETS.get(name.lower().replace("-", "_"), [])]


def _of_config(name: str, args: argparse.Namespace) -> list[str]:
    from mmvg_curri.apis.inputs import training_inputs
    from mmvg_curri.utils.paths import find_config

    try:
        Path(name).is_file() or find_config(name)
    except UserError as error:
        near = did_you_mean(name.lower(), catalogue.DATASETS)
        raise UserError(f"{error}. It is no dataset of --list either{near}") from None
    needed = training_inputs(options.config_from(args, name))
    return [item.path if (item := catalogue.find(path)) else path for path in needed]


def _with_sources(paths: list[str], labels_only: bool) -> list[catalogue.Item]:
    found: dict[str, catalogue.Item] = {}
    for path in paths:
        item = catalogue.ITEMS[path]
        if item.kind in catalogue.LABEL_KINDS or not labels_only:
            more = _with_sources([*item.companions, *item.made_from], labels_only)
            found |= {entry.path: entry for entry in (item, *more)}
    return list(found.values())


def _described(item: catalogue.Item) -> str:
    lines = [item.path + " (present)" * data_path(item.path).exists()]
    if item.maker:
        lines += [f"made from {item.made_from[0]}" + " and others" * (len(item.made_from) > 1)]
    else:
        lines += [f"{'by hand from' if item.by_hand else 'from'} {item.address}"]
    if item.sha256:
        lines += [f"{item.size:,} bytes, SHA-256 {item.sha256}"]
    elif not item.maker:
        lines += [(f"about {item.size / 1e9:g} GB, " if item.size else "") + "no known checksum"]
    return "\n  ".join(lines + [f"licence: {item.licence}"] * bool(item.licence))
