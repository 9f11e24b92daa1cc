"""Loading from the Hugging Face hub, and importing the package's optional extras."""

import importlib
from types import ModuleType
from typing import Any

from mmvg_curri.utils.errors import UserError, first_line

DEFAULT_IMAGE_TEXT_MODEL = "google/siglip-base-patch16-224"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f'{error.name} is not installed; run pip install ".[{extra}]" in the project\'s folder'
        ) from None


def load_pretrained(auto_class: str, name: str) -> Any:
    """Load through one of transformers' Auto classes, never running code from the model."""
    transformers = import_extra("transformers", "text")
    transformers.utils.logging.disable_progress_bar()
    try:
        return getattr(transformers, auto_class).from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError, ImportError) as error:
        raise UserError(f"cannot load the model {name!r}: {first_line(error)}") from None
