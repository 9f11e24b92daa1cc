from .answers import parse_windows as parse_windows
from .baselines import BlindBaselines as BlindBaselines
from .metric import DiscountedRecall as DiscountedRecall
from .recall import mean_scores as mean_scores
from .recall import query_scores as query_scores
