"""Annotation readers, feature stores, the source of splits and the dataset."""

from typing import TYPE_CHECKING

from mmvg_curri.utils.exports import on_demand

if TYPE_CHECKING:
    from mmvg_curri.datasets.annotations import read_annotations, write_annotations
    from mmvg_curri.datasets.batch import collate_queries
    from mmvg_curri.datasets.dataset import GroundingDataset
    from mmvg_curri.datasets.predictions import read_predictions, write_predictions
    from mmvg_curri.datasets.readers import READERS, AnnotationFile, Reader
    from mmvg_curri.datasets.records import Record
    from mmvg_curri.datasets.sampler import WholeBatchSampler
    from mmvg_curri.datasets.source import DataSource
    from mmvg_curri.datasets.stores import FeatureStore
    from mmvg_curri.datasets.toy import ToyGroundingDataset, toy_source

__all__ = [
    "READERS",
    "AnnotationFile",
    "DataSource",
    "FeatureStore",
    "GroundingDataset",
    "Reader",
    "Record",
    "ToyGroundingDataset",
    "WholeBatchSampler",
    "collate_queries",
    "read_annotations",
    "read_predictions",
    "toy_source",
    "write_annotations",
    "write_predictions",
]
__getattr__ = on_demand(__name__)
