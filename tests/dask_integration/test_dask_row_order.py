"""Rows of Dask arguments are paired correctly, or the call raises."""

import itertools

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fisherkit as fk
from fisherkit._dask.chunks import get_row_chunk_tasks
from fisherkit.sklearn import LinearDiscriminantAnalysis
from reference import assert_rows_close, make_labeled_data

FEATURES = ["a", "b", "c"]
ROW_COUNT = 480
EMBEDDINGS = np.random.default_rng(1).normal(size=(20, 3))
LABELS = np.arange(20) % 4
NO_COMMON_ORDER = "Dask guarantees no common row order"


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    label = rng.integers(0, 4, ROW_COUNT)
    columns = pd.DataFrame(rng.normal(size=(ROW_COUNT, 3)) + label[:, None], columns=FEATURES)
    return columns.assign(
        label=label, speaker=rng.integers(0, 20, ROW_COUNT), weight=rng.random(ROW_COUNT)
    )


@pytest.fixture(scope="module")
def parquet_frame(table, tmp_path_factory):
    """Dask fuses its partitions by the fraction of columns selected, which changes a join."""
    directory = tmp_path_factory.mktemp("parquet")
    dd.from_pandas(table, npartitions=8).to_parquet(directory)
    return dd.read_parquet(directory)


def merge_lookup(frame, partition_count=2, **options):
    lookup = pd.DataFrame({"speaker": range(20), "age": 30})
    return frame.merge(dd.from_pandas(lookup, partition_count), on="speaker", **options)


REORDERINGS = {
    "default merge": merge_lookup,
    "broadcast join": lambda frame: merge_lookup(frame, broadcast=True),
    "one-partition join": lambda frame: merge_lookup(frame, 1, how="right"),
    "disk join": lambda frame: merge_lookup(frame, broadcast=False, shuffle_method="disk"),
    "tasks join": lambda frame: merge_lookup(frame, broadcast=False, shuffle_method="tasks"),
    "p2p join": lambda frame: merge_lookup(frame, broadcast=False, shuffle_method="p2p"),
    "disk shuffle": lambda frame: frame.shuffle("speaker", shuffle_method="disk"),
    "tasks shuffle": lambda frame: frame.shuffle("speaker", shuffle_method="tasks"),
    "p2p shuffle": lambda frame: frame.shuffle("speaker", shuffle_method="p2p"),
    "sort": lambda frame: frame.sort_values("speaker"),
    "set_index": lambda frame: frame.set_index("speaker", drop=False),
}


@pytest.fixture(params=REORDERINGS)
def reordered_frame(request, parquet_frame):
    if "p2p" in request.param:
        request.getfixturevalue("client")
    return REORDERINGS[request.param](parquet_frame)


# Each takes its first per-row argument from the frame `first`, and the others from `second`. No
# result depends on the order of the rows.
CALLS = {
    "lda": lambda first, second: (
        fk.compute_lda_transform(first[FEATURES], second.label, sample_weight=second.weight).Z
    ),
    "plda": lambda first, second: fk.compute_plda(first[FEATURES], second.label).psi,
    "update": lambda first, second: (
        fk.LdaStatistics().update(first[FEATURES], second.label).solve().Z
    ),
    "class_means": lambda first, second: (
        fk.class_means(first[FEATURES], second.label, second.weight).means
    ),
    "from_labels": lambda first, second: fk.Scores.from_labels(
        first.label > 1, second.a + second.b, groups=(second.speaker, second.speaker + 1)
    ).auc(),
    "report": lambda first, second: [
        row["auc"]
        for row in fk.report(
            first.label > 1, {"a": second.a, "b": second.b}, by=second.speaker % 2
        ).rows
    ],
    "compare": lambda first, second: fk.compare(
        first.label > 1, second.a, second.b, fk.Scores.auc, resamples=200
    )[0],
    "calibrate": lambda first, second: fk.calibrate(first.label > 1, second[FEATURES])[0],
    "identification": lambda first, second: fk.Identification(
        EMBEDDINGS, LABELS, first[FEATURES], second.label
    ).rank_rate(1),
    "trial indices": lambda first, second: np.sort(
        fk.cosine_scores(EMBEDDINGS, EMBEDDINGS, first.speaker, second.label)
    ),
    "estimator fit": lambda first, second: (
        LinearDiscriminantAnalysis().fit(first[FEATURES], second.label).means_
    ),
    "estimator partial_fit": lambda first, second: (
        LinearDiscriminantAnalysis().partial_fit(first[FEATURES], second.label).means_
    ),
    "estimator score": lambda first, second: (
        LinearDiscriminantAnalysis()
        .fit(pd.DataFrame(EMBEDDINGS + LABELS[:, None], columns=FEATURES), LABELS)
        .score(first[FEATURES], second.label, second.weight)
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_columns_of_one_frame_are_aligned(table, parquet_frame, name):
    frame = merge_lookup(parquet_frame, broadcast=True)
    assert_allclose(CALLS[name](frame, frame), CALLS[name](table, table), rtol=1e-6)


@pytest.mark.parametrize("name", CALLS)
def test_reordered_frame_with_in_memory_columns_is_rejected(table, parquet_frame, name):
    frame = merge_lookup(parquet_frame)
    for first, second in [(frame, table), (table, frame)]:
        with pytest.raises(ValueError, match=NO_COMMON_ORDER):
            CALLS[name](first, second)


def test_alignment_after_reordering(table, reordered_frame):
    for name in ("lda", "from_labels"):
        actual = CALLS[name](reordered_frame, reordered_frame)
        assert_allclose(actual, CALLS[name](table, table), rtol=1e-6)


def test_filtered_and_derived_columns_are_aligned(table, parquet_frame):
    def compute_results(frame):
        frame = frame[frame.weight > 0.3]
        centered = frame.a - frame.b.mean()
        return [
            fk.Scores.from_labels(frame.label.isin([2, 3]), centered).auc(),
            *fk.equal_error_rate(centered[frame.label < 2], frame.a[frame.label > 1]),
            *fk.compute_plda(frame[FEATURES] * 2, frame.label.astype(str)).psi,
        ]

    for frame in (parquet_frame, merge_lookup(parquet_frame)):
        assert_allclose(compute_results(frame), compute_results(table))


def test_separately_planned_arguments_are_rejected(table, reordered_frame):
    X, labels = reordered_frame[FEATURES], reordered_frame.label
    arguments = [
        (X.values, labels.to_dask_array()),
        (X.values, labels),
        (X.values, table.label.to_numpy()),
        (da.from_array(table[FEATURES].to_numpy()), dask.delayed(pd.concat)(labels.to_delayed())),
        (dd.from_delayed(X.to_delayed(), X._meta), table.label),
        (dd.from_dask_array(X.values), table.label),
        (X, dd.from_pandas(table.label, npartitions=2)),
        (X, reordered_frame.shuffle("label").label),
    ]
    for pair, fit in itertools.product(arguments, (fk.compute_plda, fk.class_means)):
        with pytest.raises(ValueError, match=NO_COMMON_ORDER):
            fit(*pair)


def test_common_row_order_is_accepted(table, parquet_frame):
    shuffled = parquet_frame.shuffle("speaker", shuffle_method="disk")
    persisted, array = shuffled.persist(), shuffled[[*FEATURES, "label"]].values
    arguments = [
        (persisted[FEATURES].values, persisted.label),
        (persisted[FEATURES], persisted.label.compute()),
        (array[:, :3], array[:, 3]),
        (parquet_frame[FEATURES].values, parquet_frame.label.values),
        (parquet_frame[FEATURES] + 0 * shuffled.a.max(), table.label),
    ]
    expected = fk.class_means(table[FEATURES], table.label).means
    for pair in arguments:
        assert_allclose(fk.class_means(*pair).means, expected)
        assert_allclose(fk.compute_plda(*pair).mean, expected.mean(0))


def test_indices_into_reordered_frame_are_rejected(parquet_frame):
    reordered = merge_lookup(parquet_frame)[FEATURES]
    with pytest.raises(ValueError, match="enroll comes from"):
        fk.cosine_scores(reordered, EMBEDDINGS, [0], [1])
    with pytest.raises(ValueError, match="test comes from"):
        fk.cosine_scores(EMBEDDINGS, reordered, [0], [1])
    assert fk.cosine_scores(parquet_frame[FEATURES], EMBEDDINGS, [0], [1]).shape == (1,)


def test_pairs_require_fixed_row_order(table, parquet_frame):
    frame = merge_lookup(parquet_frame)
    with pytest.raises(ValueError, match="embeddings comes from"):
        fk.Pairs(frame[FEATURES], frame.label)
    with pytest.raises(ValueError, match="test comes from"):
        fk.Pairs(EMBEDDINGS, LABELS, test=frame[FEATURES], test_labels=frame.label)
    with pytest.raises(ValueError, match="labels comes from"):
        fk.Pairs(parquet_frame[FEATURES], frame.label)
    frame = frame.persist()
    assert (
        fk.Pairs(frame[FEATURES], frame.label).auc() == fk.Pairs(table[FEATURES], table.label).auc()
    )


def test_only_selected_columns_are_read(table):
    requested_columns = set()

    def read_partition(index, columns=None):
        requested_columns.update(columns or table.columns)
        return table[columns or table.columns].iloc[index::2]

    frame = merge_lookup(dd.from_map(read_partition, range(2), meta=table[:0]), broadcast=True)
    dask.compute(get_row_chunk_tasks([frame.a, frame.label]))
    assert requested_columns == {"a", "label", "speaker"}


SEEDS = itertools.count()


def permute_rows(partition):
    """Return another order on each call, as the timing of a disk shuffle may."""
    return partition.sample(frac=1, random_state=next(SEEDS))


@pytest.mark.parametrize(("shape", "extra_pca_dims"), [((700, 600), 10), ((60, 2000), 200)])
@pytest.mark.parametrize("as_array", [False, True])
def test_lda_with_row_order_varying_between_passes(
    rng, small_chunk_limit, shape, extra_pca_dims, as_array
):
    """The shapes select the Krylov and the Gram method."""
    X, y = make_labeled_data(rng, *shape, 6)
    table = pd.DataFrame(X).rename(columns=str).assign(label=y)
    frame = dd.from_pandas(table, npartitions=2).map_partitions(permute_rows, meta=table[:0])
    frame = frame.shuffle("label", shuffle_method="tasks")
    if as_array:
        array = frame.values
        rows, labels = array[:, :-1], array[:, -1]
    else:
        rows, labels = frame.drop(columns="label"), frame.label
    actual = fk.compute_lda_transform(rows, labels, 5, extra_pca_dims)
    assert_rows_close(actual.Z, fk.compute_lda_transform(X, y, 5, extra_pca_dims).Z)
