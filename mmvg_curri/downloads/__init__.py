"""Getting the public data of `datasets.catalogue` into the data folder."""

from mmvg_curri.downloads.obtaining import download

__all__ = ["download"]
