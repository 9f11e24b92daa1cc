"""Loading a config, and turning its mistakes into messages."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.evaluator import Evaluator
from mmengine.registry import DATASETS, EVALUATOR, MODELS

import mmvg_curri.register  # noqa: F401
from mmvg_curri.apis.overrides import check_overrides
from mmvg_curri.datasets.dataset import GroundingDataset, source_of
from mmvg_curri.datasets.source import DataSource
from mmvg_curri.evaluation.metric import DiscountedRecall, own_metrics
from mmvg_curri.evaluation.protocols import scoring
from mmvg_curri.models.grounder import Grounder
from mmvg_curri.utils.compat import FormattedOnceConfig
from mmvg_curri.utils.errors import UserError, first_line
from mmvg_curri.utils.paths import data_path, find_config


@contextmanager
def blamed_on(config: object) -> Iterator[None]:
    """Report what goes wrong in reading or building from a config as a fault of that config."""
    try:
        yield
    except UserError:
        raise
    except (
        AssertionError,
        AttributeError,
        ImportError,
        KeyError,
        NameError,
        OSError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        cause = error.__context__ if isinstance(error, ImportError) and error.__context__ else error
        message = first_line(cause).partition(" Please check whether")[0].strip("'\"")
        raise UserError(f"{config}: {message}") from error


def look_for_modules_in(*folders: Path) -> None:
    """Let imports find modules in `folders`, after those that are installed."""
    sys.path += [name for name in dict.fromkeys(map(str, folders)) if name not in sys.path]


def load_config(name: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    """Load a config by path, or a shipped one by name, with dotted-key `options` merged in."""
    path = str(name) if Path(name).is_file() else find_config(str(name))
    # So that custom_imports finds a user's module beside their config, or where they stand.
    look_for_modules_in(Path.cwd(), Path(name).absolute().parent)
    with blamed_on(path):
        cfg = Config.fromfile(path)
        check_overrides(cfg.to_dict(), options or {})
        cfg.merge_from_dict(dict(options or {}))
    return FormattedOnceConfig(cfg.to_dict(), cfg_text=cfg.text, filename=path)


def dataloader_config(cfg: Config, split: str | None = None) -> dict[str, Any]:
    """The config of a split's data loader. Every test split uses ``test_dataloader``.

    Where a config lacks that loader, the nearest one that it has stands in.
    """
    own = f"{split if split in ('train', 'val') else 'test'}_dataloader"
    names = (own, "test_dataloader", "val_dataloader", "train_dataloader")
    name = next((name for name in names if cfg.get(name)), None)
    if name is None:
        raise UserError(f"{cfg.filename}: has no data loader")
    with blamed_on(cfg.filename):
        loader = cfg[name].to_dict()
        if name != own or split not in ("train", "val"):
            loader["dataset"]["split"] = split
    return loader


def build_dataset(cfg: Config, split: str | None = None) -> GroundingDataset:
    """A split's dataset, not yet read."""
    with blamed_on(cfg.filename):
        return DATASETS.build(dataloader_config(cfg, split)["dataset"])


def data_source(cfg: Config, split: str | None = None) -> DataSource:
    """The splits and features that a split's loader names, by default the test's."""
    with blamed_on(cfg.filename):
        return source_of(dataloader_config(cfg, split))


def input_files(cfg: Config) -> list[Path]:
    """The files that a command with this config may read, so that none is overwritten."""
    paths = [path for name in ("train", "val", None) for path in data_source(cfg, name).paths]
    words = cfg.get("model", {}).get("text_encoder", {}).get("words", {})
    paths += [data_path(words[key]) for key in ("file", "path") if key in words]
    return paths + [Path(name) for name in (cfg.filename, cfg.get("load_from")) if name]


def build_evaluator(cfg: Config) -> Evaluator:
    """The test's evaluator, from one metric or a list. Without one, val's stands in."""
    given = cfg.to_dict().get("test_evaluator") or cfg.to_dict().get("val_evaluator")
    with blamed_on(cfg.filename):
        if isinstance(given, dict) and "metrics" in given:
            return EVALUATOR.build({"type": "Evaluator", **given})
        return Evaluator(given or DiscountedRecall())


def scoring_options(cfg: Config) -> dict[str, Any]:
    """What `query_scores` takes from the first of our metrics in the test's evaluator."""
    return [*own_metrics(build_evaluator(cfg)), DiscountedRecall()][0].options


def protocol_caption(cfg: Config) -> str:
    """The line by which a table names the config's protocol, if it has one."""
    return scoring(**scoring_options(cfg)).caption


def build_model(cfg: Config) -> Grounder:
    """The config's model, untrained and not fitted to any data."""
    with blamed_on(cfg.filename):
        return MODELS.build(cfg.model)
