"""Loading a config, and turning its mistakes into messages."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import DATASETS, MODELS

import mmvg_curri.register  # noqa: F401
from mmvg_curri.datasets.dataset import GroundingDataset, source_of
from mmvg_curri.datasets.source import DataSource
from mmvg_curri.evaluation.recall import OPTIONS
from mmvg_curri.models.grounder import Grounder
from mmvg_curri.utils.compat import FormattedOnceConfig
from mmvg_curri.utils.errors import UserError, first_line
from mmvg_curri.utils.paths import find_config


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
        cfg.merge_from_dict(dict(options or {}))
    return FormattedOnceConfig(cfg.to_dict(), cfg_text=cfg.text, filename=path)


def dataloader_config(cfg: Config, split: str | None = None) -> dict[str, Any]:
    """The config of a split's data loader. Every test split uses ``test_dataloader``."""
    with blamed_on(cfg.filename):
        loader = cfg[f"{split if split in ('train', 'val') else 'test'}_dataloader"].to_dict()
        if split not in ("train", "val"):
            loader["dataset"]["split"] = split
    return loader


def build_dataset(cfg: Config, split: str | None = None) -> GroundingDataset:
    """A split's dataset, not yet read."""
    with blamed_on(cfg.filename):
        return DATASETS.build(dataloader_config(cfg, split)["dataset"])


def data_source(cfg: Config) -> DataSource:
    """The config's splits and features."""
    name = "test_dataloader" if cfg.get("test_dataloader") else "train_dataloader"
    with blamed_on(cfg.filename):
        return source_of(cfg[name].to_dict())


def scoring_options(cfg: Config) -> dict[str, Any]:
    """The test evaluator's options that `query_scores` takes."""
    return {name: value for name, value in cfg.test_evaluator.items() if name in OPTIONS}


def build_model(cfg: Config) -> Grounder:
    """The config's model, untrained and not fitted to any data."""
    with blamed_on(cfg.filename):
        return MODELS.build(cfg.model)
