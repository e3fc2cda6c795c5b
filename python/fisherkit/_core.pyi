from collections.abc import Callable
from enum import Enum, IntEnum
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypedDict

import numpy as np

from ._metrics.results import Curve
from ._metrics.trials import Trials
from ._scoring.scorer import PreparedEmbeddings
from ._validation.arrays import Array

type _Point = tuple[float, float, float, float]
type _Progress = Callable[[float], None] | None

class NonFiniteError(ValueError): ...

def read_cgroup_cpu_quota(filesystem_root: str = "") -> float: ...
def get_available_memory() -> float: ...
def read_cgroup_available_memory(filesystem_root: str) -> float: ...
def get_thread_limit() -> int: ...
def get_parallel_seconds() -> float: ...
def get_parallel_cpu_seconds() -> float: ...
def instruction_sets() -> list[str]: ...
def use_instruction_set(name: str) -> None: ...
def use_scan_precision(
    name: Literal["int8", "float32", "exact"] | None, reduction_level: int = 0
) -> None: ...
def get_reduced_pair_count() -> int: ...

class LabelEncoding(NamedTuple):
    class_ids: Array
    first_rows: Array
    strings: list[str] | None

def encode_labels(labels: Array) -> LabelEncoding: ...
def encode_strings(labels: object) -> LabelEncoding | None: ...
def encode_arrow_strings(stream: object) -> LabelEncoding | None: ...
def compute_positive_mask(labels: Array) -> Array | None: ...

class PldaProjection:
    def __init__(
        self, mean: Array, transform: Array, psi: Array, normalize_length: bool
    ) -> None: ...

class PldaRole:
    SYMMETRIC: ClassVar[PldaRole]
    ENROLLMENT: ClassVar[PldaRole]
    TEST: ClassVar[PldaRole]

class PcaMethod(Enum):
    SCATTER = 0
    GRAM = 1
    KRYLOV = 2

class ScatterOperation(Enum):
    SKETCH = 0
    APPLY = 1
    PROJECT = 2

class PartialScatter: ...

class PrecisionLossError(ValueError):
    column: int

MAX_SMALL_PCA_SIZE: int
MAX_OFFSET_CANCELLATION: float

def fit_lda_to_rows(
    rows: Array,
    class_ids: Array,
    class_count: int,
    weights: Array | None,
    lda_dims: int,
    extra_pca_dims: int,
    shrinkage: float | Literal["auto"],
    progress: _Progress = None,
    pca_method: PcaMethod | None = None,
) -> TransformArrays: ...
def choose_pca_method(
    row_count: int, column_count: int, class_count: int, lda_dims: int, extra_pca_dims: int
) -> PcaMethod: ...
def compute_partial_scatter(
    rows: Array,
    local_class_ids: Array,
    class_ids: list[int],
    weights: Array | None,
    operation: ScatterOperation,
    directions: Array,
    use_float32: bool,
) -> PartialScatter: ...
def merge_partial_scatters(
    parts: list[PartialScatter], operation: ScatterOperation, directions: Array, use_float32: bool
) -> PartialScatter: ...
def fit_lda_to_chunks(
    placeholder: Array,
    class_ids: Array,
    class_count: int,
    weights: Array | None,
    lda_dims: int,
    extra_pca_dims: int,
    shrinkage: float | Literal["auto"],
    read_columns: Callable[[int, int], Array],
    run_pass: Callable[[ScatterOperation, Array, bool], PartialScatter],
) -> TransformArrays: ...
def fit_lda_to_statistics(
    statistics: Statistics, lda_dims: int, extra_pca_dims: int, shrinkage: float | Literal["auto"]
) -> TransformArrays: ...

class EstimatorOptions:
    def __init__(
        self,
        solver: str,
        shrinkage_intensity: float,
        use_oas: bool,
        is_per_class: bool,
        class_indices: Array,
        priors: Array,
        has_custom_priors: bool,
        pca_dims: int | None,
        component_count: int,
        tolerance: float,
        store_covariance: bool,
        is_float32: bool,
    ) -> None: ...

class EstimatorFit:
    means: Array
    xbar: Array | None
    scalings: Array
    explained_variance_ratio: Array
    coef: Array
    intercept: Array
    covariance: Array | None
    statistics: Statistics | None

def fit_estimator_to_rows(
    rows: Array,
    class_ids: Array,
    class_count: int,
    weights: Array | None,
    options: EstimatorOptions,
    estimate_covariance: Callable[[Array], Array] | None,
) -> EstimatorFit: ...
def fit_estimator_to_statistics(
    statistics: Statistics, options: EstimatorOptions
) -> EstimatorFit: ...
def predict_class_indices(rows: Array, Z: Array, M: Array, use_float32: bool) -> Array: ...
def apply_softmax(scores: Array, underflow_value: float) -> None: ...

class TransformArrays(NamedTuple):
    Z: Array
    M: Array

class ClassMeanArrays(NamedTuple):
    means: Array
    weights: Array

class PldaArrays(NamedTuple):
    mean: Array
    transform: Array
    psi: Array

def class_means(
    rows: Array, class_ids: Array, class_count: int, weights: Array | None
) -> ClassMeanArrays: ...
def solve_plda(
    statistics: Statistics, iteration_count: int, shrinkage: float | str
) -> PldaArrays: ...
def adapt_plda(
    mean: Array,
    transform: Array,
    psi: Array,
    statistics: Statistics,
    within_scale: float,
    between_scale: float,
) -> PldaArrays: ...
def normalize_length(rows: Array, use_float32: bool) -> Array: ...
def prepare_plda_rows(
    mean: Array,
    transform: Array,
    psi: Array,
    rows: Array,
    name: str,
    used_indices: Array,
    role: PldaRole,
    counts: Array | None,
    normalize_length: bool,
    features: Array,
    biases: Array,
) -> None: ...

class Calibration:
    @property
    def weights(self) -> Array: ...
    @property
    def offset(self) -> float: ...

def calibrate(
    scores: Array, is_positive: Array, weights: Array | None, p_target: float
) -> Calibration: ...
def apply_calibration(scores: Array, weights: Array, offset: float, /) -> Array: ...
def apply_transform(rows: Array, Z: Array, M: Array, use_float32: bool) -> Array: ...

class Statistics:
    def __init__(self, feature_count: int) -> None: ...
    def __getstate__(self) -> tuple[Any, ...]: ...
    def __setstate__(self, state: tuple[Any, ...], /) -> None: ...
    @property
    def feature_count(self) -> int: ...
    @property
    def class_count(self) -> int: ...
    @property
    def is_all_float32(self) -> bool: ...
    def class_weights(self) -> Array: ...
    def class_means(self) -> Array: ...
    def add(
        self,
        rows: Array,
        class_ids: Array,
        class_count: int,
        weights: Array | None,
        allow_buffering: bool,
    ) -> None: ...
    def merge(self, other: Statistics, class_ids: Array, class_count: int) -> None: ...

class BracketSummary:
    def count_scores(self, is_positive: bool) -> int: ...

def summarize_chunk(
    scores: Array, is_positive: bool, low: float, high: float, capacity: int
) -> BracketSummary: ...
def merge_summaries(
    summaries: list[BracketSummary], capacity: int | None = None
) -> BracketSummary: ...
def select_equal_error(
    initial: BracketSummary,
    negative_dtype: np.dtype[Any],
    scan: Callable[[float, float, int], BracketSummary],
) -> tuple[float, float]: ...
def equal_error_rate(negatives: Array, positives: Array) -> tuple[float, float]: ...
def compute_full_curve(
    positives: Array, negatives: Array, allocate: Callable[[int], Curve]
) -> Curve: ...
def compute_sorted_indices(trials: Trials, other_trials: Trials) -> Array: ...

class TrialClass:
    NEGATIVE: ClassVar[TrialClass]
    POSITIVE: ClassVar[TrialClass]

class CrossingRule:
    MAX_ERROR: ClassVar[CrossingRule]
    MEAN_ERROR: ClassVar[CrossingRule]
    INTERPOLATION: ClassVar[CrossingRule]
    KALDI: ClassVar[CrossingRule]
    ASVSPOOF: ClassVar[CrossingRule]

class ResamplingMode:
    WITH_PSEUDO_OBSERVATIONS: ClassVar[ResamplingMode]
    STANDARD: ClassVar[ResamplingMode]
    PAIRED: ClassVar[ResamplingMode]

class ScoreCounts(NamedTuple):
    positives: int
    negatives: int
    groups: int

class ClassColumns(NamedTuple):
    scores: Array
    weights: Array
    group_ids: Array
    second_group_ids: Array

class SamplingUnits(NamedTuple):
    unit_count: int
    effective_count: float
    cluster_size: int

class ValueAtThreshold(NamedTuple):
    value: float
    threshold: float

class RatesAtThreshold(NamedTuple):
    threshold: float
    tpr: float
    fpr: float
    fnr: float

class HullMetrics(NamedTuple):
    eer: float
    eer_threshold: float
    min_cllr: float

def count_codes(codes: Array, positive_mask: Array | None) -> Array: ...
def make_counted_scores(
    positive_scores: Array, positive_counts: Array, negative_scores: Array, negative_counts: Array
) -> SortedScores: ...
def expand_counted_scores(counted: SortedScores) -> SortedScores: ...
def compute_counted_curve(counted: SortedScores, allocate: Callable[[int], Curve]) -> Curve: ...

class SortedScores:
    @staticmethod
    def from_classes(positives: Array, negatives: Array) -> SortedScores: ...
    @staticmethod
    def from_trials(trials: Trials) -> SortedScores: ...
    def get_counts(self) -> ScoreCounts: ...
    def get_columns(self, trial_class: TrialClass) -> ClassColumns: ...
    def sort_conditions(
        self, trials: Trials, condition_ids: Array, condition_count: int, add_binned_class: bool
    ) -> list[SortedScores]: ...
    def add_missing_class(self, pooled: SortedScores) -> SortedScores: ...
    def compute_fold_accuracies(self, trials: Trials, fold_count: int) -> Array: ...
    def compute_roc_vertices(self, max_points: int, allocate: Callable[[int], Curve]) -> Curve: ...
    def compute_precision_recall_curve(self, max_points: int) -> Array: ...
    def draw_condition_resamples(
        self,
        shared_class: TrialClass,
        shared_cluster_size: int,
        conditions: tuple[SortedScores, ...],
        cluster_sizes: Array,
        seeds: Array,
        draw_fraction: float,
    ) -> list[SortedScores]: ...
    def draw_resamples(
        self,
        seeds: Array,
        mode: ResamplingMode,
        draw_fraction: float,
        positive_cluster_size: int = 1,
        negative_cluster_size: int = 1,
    ) -> list[SortedScores]: ...
    def compute_sampling_units(self, trial_class: TrialClass) -> SamplingUnits: ...
    def compute_equal_error_rate(self, rule: CrossingRule) -> ValueAtThreshold: ...
    def compute_hull_metrics(self) -> HullMetrics: ...
    def compute_average_precision(self) -> float: ...
    def compute_class_cllr(self, trial_class: TrialClass) -> float: ...
    def compute_auc(self, max_fpr: float) -> float: ...
    def at_threshold(self, threshold: float) -> RatesAtThreshold: ...
    def at_fpr(self, max_fpr: float) -> RatesAtThreshold: ...
    def at_fnr(self, max_fnr: float) -> RatesAtThreshold: ...
    def find_min_cost(self, miss_cost: float, false_alarm_cost: float) -> ValueAtThreshold: ...

class _CohortStatistics(TypedDict):
    means: Array
    standard_deviations: Array

def score_trials(
    enroll: PreparedEmbeddings, test: PreparedEmbeddings, enroll_index: Array, test_index: Array
) -> Array: ...
def compute_score_matrix(enroll: PreparedEmbeddings, test: PreparedEmbeddings) -> Array: ...
def check_embeddings(embeddings: PreparedEmbeddings) -> None: ...
def compute_cohort_statistics(
    embeddings: PreparedEmbeddings,
    row_indices: Array,
    cohort: PreparedEmbeddings,
    top: int,
    cache: dict[Any, Any],
) -> _CohortStatistics: ...
def search(
    gallery: PreparedEmbeddings, probes: PreparedEmbeddings, k: int, progress: _Progress
) -> tuple[Array, Array]: ...

REJECT_ALL_POINT: _Point

class IdentificationResult:
    scores: Array
    ranks: Array

def identify(
    gallery: PreparedEmbeddings,
    gallery_class_ids: Array,
    probes: PreparedEmbeddings,
    probe_class_ids: Array,
    class_count: int,
    progress: _Progress,
) -> IdentificationResult: ...
def compute_probe_metrics(
    gallery: PreparedEmbeddings,
    gallery_class_ids: Array,
    gallery_source_ids: Array | None,
    probes: PreparedEmbeddings | None,
    probe_class_ids: Array | None,
    probe_source_ids: Array | None,
    class_count: int,
    progress: _Progress,
) -> dict[str, Array]: ...

# The class IDs of a set, and its source IDs if it has any.
type _RowLabels = tuple[Array, Array | None]

class _PairPasses(Protocol):
    """The C++ interface PairPasses, which `PairSet` and the Dask scheduler implement."""

    def count_pairs(self, is_positive: bool) -> int: ...
    def sample_scores(self, negative_size: int, positive_size: int) -> tuple[Array, Array]: ...
    def summarize_brackets(
        self, is_positive: bool | None, brackets: list[tuple[float, float, int]]
    ) -> list[BracketSummary]: ...
    def compute_histogram(self, is_positive: bool, thresholds: Array) -> tuple[Array, Array]: ...
    def collect_positive_scores(self) -> Array: ...
    def collect_errors(self, is_positive: bool, threshold: float, limit: int) -> Array: ...

class PairSet(_PairPasses):
    # Unless `copy` is true, the embeddings must outlive the object.
    def __init__(
        self,
        embeddings: PreparedEmbeddings,
        labels: _RowLabels,
        test: PreparedEmbeddings | None,
        test_labels: _RowLabels | None,
        class_count: int,
        copy: bool,
    ) -> None: ...

def count_labeled_pairs(
    labels: _RowLabels, test_labels: _RowLabels | None, class_count: int
) -> tuple[int, int]: ...  # negatives, positives
def compute_binned_scores(pairs: _PairPasses, progress: _Progress) -> SortedScores: ...
def compute_scores_near_equal_error(
    pairs: _PairPasses, has_exact_positives: bool, progress: _Progress
) -> SortedScores: ...
def find_points_at_thresholds(
    pairs: _PairPasses, thresholds: Array, progress: _Progress
) -> list[_Point]: ...
def find_points_at_fprs(
    pairs: _PairPasses, max_fprs: Array, progress: _Progress
) -> list[_Point]: ...
def find_points_at_fnrs(
    pairs: _PairPasses, max_fnrs: Array, progress: _Progress
) -> list[_Point]: ...

# A list of pairs is an int64 array of three columns: the bits of the score, index and test index.
def list_errors(
    pairs: _PairPasses, is_positive: bool, threshold: float, limit: int, progress: _Progress
) -> Array: ...
def keep_worst_pairs(pairs: Array, is_positive: bool, limit: int) -> Array: ...

class PairBootstrap:
    def __init__(
        self,
        positives: Array,
        negatives: Array,
        group_ids: Array,
        test_group_ids: Array | None,
        group_count: int,
    ) -> None: ...
    def compute_sampling_units(self, is_positive: bool) -> SamplingUnits: ...
    def compute_tpr(self, max_fpr: float) -> float: ...
    def resample_tprs(
        self,
        max_fpr: float,
        seeds: Array,
        draw_fraction: float,
        positive_cluster_size: int,
        negative_cluster_size: int,
        progress: _Progress,
    ) -> Array: ...

MAX_LINE_LENGTH: int

class LineKind:
    DATA: ClassVar[LineKind]
    BLANK: ClassVar[LineKind]
    COMMENT: ClassVar[LineKind]
    TOO_LONG: ClassVar[LineKind]
    BAD_QUOTE: ClassVar[LineKind]

def split_line(line: str, separator: str) -> list[str] | None: ...

class SkippedLines:
    comment_offsets: Array
    malformed_count: int
    first_malformed_offset: int
    first_malformed_kind: LineKind
    first_malformed_cell_count: int

class EncodedTextColumn:
    codes: Array
    values: list[str]

class TextTable:
    row_count: int
    skipped_lines: SkippedLines
    def __init__(self, text: Array, separator: str, column_count: int) -> None: ...
    def get_row_offsets(self) -> Array: ...
    def get_cells(self, column: int, rows: Array | list[int]) -> list[str]: ...
    def parse_numbers(self, column: int, decimal_mark: str) -> Array: ...
    def encode_column(self, column: int) -> EncodedTextColumn: ...
    def format_score_lines(
        self,
        enroll_column: int,
        test_column: int,
        scores: Array,
        is_target: Array | None,
        first_row: int,
        max_row_count: int,
    ) -> bytes: ...

class VectorKind(IntEnum):
    FLOAT32 = ...
    FLOAT64 = ...
    TEXT = ...
    MATRIX = ...
    TRUNCATED = ...
    INVALID = ...

def index_archive(archive: Array) -> tuple[bytes, Array]: ...
def measure_vectors(archive: Array, offsets: Array) -> tuple[Array, Array]: ...
def allocate_embeddings(row_count: int, column_count: int, dtype: np.dtype[Any]) -> Array: ...
def read_vectors(archive: Array, offsets: Array, rows: Array, output: Array) -> None: ...

class RowIndex:
    has_duplicates: bool
    def __init__(self, table: TextTable, columns: list[int]) -> None: ...
    def find_rows(self, table: TextTable, columns: list[int]) -> Array: ...
