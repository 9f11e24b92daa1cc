"""The plain types that the other parts hand to each other."""

from mmvg_curri.structures.data_record import DataRecord
from mmvg_curri.structures.query import Moment, Query, Ranked, Window, count_repairs, tokenize

__all__ = ["DataRecord", "Moment", "Query", "Ranked", "Window", "count_repairs", "tokenize"]
