"""Building from stored settings without running what they name."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.registry import Registry

from mmvg_curri.utils.errors import UserError


def require_registered(settings: Any, where: str, registries: Sequence[Registry]) -> None:
    """Refuse settings that name anything but registered parts.

    A registry imports whatever else a ``type`` or a ``_scope_`` names, and calls it.
    """
    if isinstance(settings, Mapping):
        name = settings.get("type")
        known = isinstance(name, str) and any(name in kind.module_dict for kind in registries)
        if "_scope_" in settings or ("type" in settings and not known):
            raise UserError(f"{where}: {name!r:.60} is not registered; import its module first")
        settings = list(settings.values())
    if isinstance(settings, list | tuple):
        for value in settings:
            require_registered(value, where, registries)
