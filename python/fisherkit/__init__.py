"""Fast LDA, equal error rate and ROC curves, following dlib."""

from importlib import import_module
from types import ModuleType

from . import _pickling, _threads
from ._io.embeddings import read_embeddings
from ._io.models import read_kaldi_transform
from ._io.trials import ScoredTrials, read_scores
from ._metrics.accuracy import cross_validated_accuracy
from ._metrics.calibration import Calibration, calibrate
from ._metrics.comparison import compare
from ._metrics.identification import Identification
from ._metrics.pair_list import PairList
from ._metrics.pairs import Pairs
from ._metrics.pairwise_rate import pairwise_equal_error_rate
from ._metrics.rates import compute_roc_curve, equal_error_rate
from ._metrics.results import (
    Accuracy,
    Comparison,
    DetectionCost,
    EqualErrorRate,
    Interval,
    OperatingPoint,
    Summary,
)
from ._metrics.retrieval import Retrieval, evaluate_retrieval
from ._metrics.scores import Scores
from ._models.class_means import ClassMeans, class_means
from ._models.lda import compute_lda_transform
from ._models.length_normalization import normalize_length
from ._models.plda import adapt_plda, compute_plda, read_kaldi_plda
from ._models.statistics import LdaStatistics
from ._models.transform import LdaTransform
from ._pickling import _new as _new
from ._reporting.report import report
from ._reporting.table import Report
from ._scoring.as_norm import AsNorm, CohortStatistics
from ._scoring.plda import Plda
from ._scoring.search import search
from ._scoring.trials import cosine_scores, euclidean_distances

__version__ = "0.3.0"

__all__ = [
    "Accuracy",
    "AsNorm",
    "Calibration",
    "ClassMeans",
    "CohortStatistics",
    "Comparison",
    "DetectionCost",
    "EqualErrorRate",
    "Identification",
    "Interval",
    "LdaStatistics",
    "LdaTransform",
    "OperatingPoint",
    "PairList",
    "Pairs",
    "Plda",
    "Report",
    "Retrieval",
    "ScoredTrials",
    "Scores",
    "Summary",
    "adapt_plda",
    "calibrate",
    "class_means",
    "compare",
    "compute_lda_transform",
    "compute_plda",
    "compute_roc_curve",
    "cosine_scores",
    "cross_validated_accuracy",
    "equal_error_rate",
    "euclidean_distances",
    "evaluate_retrieval",
    "normalize_length",
    "pairwise_equal_error_rate",
    "read_embeddings",
    "read_kaldi_plda",
    "read_kaldi_transform",
    "read_scores",
    "report",
    "search",
]

_threads.register_with_threadpoolctl()
_pickling.pickle_by_public_names(__name__)


def __getattr__(name: str) -> ModuleType:
    if name in ("plot", "sklearn"):  # each requires an extra, so it is imported on first access
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
