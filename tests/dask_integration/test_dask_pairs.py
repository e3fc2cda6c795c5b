import math
import os
import signal
from collections import Counter
from contextlib import contextmanager
from itertools import combinations_with_replacement, product
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import fisherkit as fk
from embedding_cases import MODEL_NAMES, TRIAL_SCORERS, make_embeddings, make_scorer
from fisherkit._dask import block_pairs
from fisherkit._dask.block_pairs import PassPlan, plan_pass
from fisherkit._dask.reduction import ClusterSize
from pair_reference import RATES, assert_same_errors, assert_same_results, list_trials

UNEVEN_CHUNKS = ((1, 170, 0, 9, 60), (5, 7))


@pytest.fixture(autouse=True)
def synchronous_scheduler():
    """Five threads give three blocks and five tasks. The fixture `client` overrides this."""
    with dask.config.set(scheduler="synchronous", num_workers=5):
        yield


@pytest.fixture
def on_progress(monkeypatch):
    """Return a function that installs a callback in place of the progress bar."""

    def install_callback(callback):
        @contextmanager
        def open_progress_bar(_title):
            yield callback

        monkeypatch.setattr("fisherkit._scoring.scorer.open_progress_bar", open_progress_bar)

    return install_callback


@pytest.mark.parametrize("name", [*TRIAL_SCORERS, *MODEL_NAMES])
def test_every_scorer_matches_brute_force(rng, name):
    X, y = make_embeddings(rng, 240, 12, 6)
    X = np.sign(X).astype(np.int8) if name in TRIAL_SCORERS else X.astype(np.float32)  # with ties
    source_ids = rng.integers(0, 3, 240)
    scorer, score = make_scorer(name, rng, X)
    pairs = fk.Pairs(
        da.from_array(X, UNEVEN_CHUNKS),
        da.from_array(y, 100),
        source_ids=source_ids.astype(str),
        scorer=scorer,
    )
    trials = list_trials(score, X, y, source_ids=source_ids, distances="euclidean" in name)
    assert_same_results(pairs, trials.to_scores())
    assert_same_errors(pairs, trials, limits=(40, 5000))


def test_two_sets_on_cluster(client, rng):
    X, y = make_embeddings(rng, 340, 12, 6)
    source_ids = rng.integers(0, 3, 340)
    scorer, score = make_scorer("normalized plda", rng, X)
    arguments = {"test": X[240:], "test_labels": y[240:], "test_source_ids": source_ids[240:]}
    arguments["source_ids"] = source_ids[:240]
    pairs = fk.Pairs(da.from_array(X[:240], UNEVEN_CHUNKS), y[:240], **arguments, scorer=scorer)
    trials = list_trials(score, X[:240], y[:240], **arguments)
    scores = trials.to_scores()
    assert pairs.counts == scores.counts
    assert pairs.equal_error_rate() == scores.equal_error_rate()
    assert pairs.at_fpr(0.01) == scores.at_fpr(0.01)
    assert pairs.at_fnr(0.1) == scores.at_fnr(0.1)
    assert_array_equal(pairs.roc_curve(), scores.roc_curve())
    assert_array_equal(pairs.find_false_non_matches(0), trials.list_errors(True, 0, 1000))


@pytest.mark.parametrize(("row_count", "test_count"), [(1, 2), (3, 200), (200, 3)])
def test_in_memory_embeddings_with_dask_test(rng, row_count, test_count):
    X, test = rng.normal(size=(row_count, 4)), rng.normal(size=(test_count, 4))
    y, test_labels = np.arange(row_count) % 3, np.arange(test_count) % 3
    pairs = fk.Pairs(X, y, test=da.from_array(test, 70), test_labels=test_labels)
    trials = list_trials(fk.cosine_scores, X, y, test, test_labels)
    assert pairs.at_fpr(0.1) == trials.to_scores().at_fpr(0.1)
    assert_same_errors(pairs, trials, limits=[None])


@pytest.mark.parametrize("repeated_count", [0, 40])
def test_few_or_no_positives(rng, repeated_count):
    X, y = rng.normal(size=(400, 6)), np.arange(400) % (400 - repeated_count)
    pairs, expected = fk.Pairs(da.from_array(X, 150), y), fk.Pairs(X, y)
    assert pairs.counts == expected.counts
    assert_array_equal(pairs.at_fpr(RATES), expected.at_fpr(RATES))
    assert_array_equal(pairs.at_threshold([0, 0.5]), expected.at_threshold([0, 0.5]))


def test_tpr_interval(rng):
    X, y = make_embeddings(rng, 240, 12, 30)
    pairs = fk.Pairs(da.from_array(X, UNEVEN_CHUNKS), y)
    assert pairs.compute_tpr_interval(0.01) == fk.Pairs(X, y).compute_tpr_interval(0.01)


def test_many_batches_with_subsampled_brackets(rng, monkeypatch):
    monkeypatch.setattr(block_pairs, "_MAX_BLOCK_ROWS", 100)
    monkeypatch.setattr("fisherkit._dask.pair_passes._TASK_CAPACITY_FACTOR", 0)
    monkeypatch.setattr("fisherkit._dask.pair_passes._MIN_TASK_CAPACITY", 32)
    X, y = make_embeddings(rng, 500, 6, 5)
    pairs, expected = fk.Pairs(da.from_array(X, 170), y), fk.Pairs(X, y)
    assert pairs.equal_error_rate() == expected.equal_error_rate()
    assert pairs.at_fpr(0.3) == expected.at_fpr(0.3)
    assert pairs.at_fnr(0.3) == expected.at_fnr(0.3)


def test_frames_and_unknown_chunk_lengths(rng):
    X, y = make_embeddings(rng, 200, 3, 5)
    table = pd.DataFrame(X, columns=list("abc")).assign(label=y.astype(str), vector=list(X))
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(table, npartitions=3)
    frame = frame[frame.a > -1]
    is_kept = X[:, 0] > -1
    expected = fk.pairwise_equal_error_rate(X[is_kept], y[is_kept])
    array = da.from_array(X, 60)
    for embeddings in (frame[list("abc")], frame.vector, array[array[:, 0] > -1]):
        assert fk.pairwise_equal_error_rate(embeddings, frame.label) == expected

    embeddings, labels = frame[list("abc")], table.label[is_kept]
    with pytest.raises(ValueError, match="same index in different orders"):
        fk.Pairs(embeddings, labels[::-1])
    with pytest.raises(ValueError, match="order"):
        fk.Pairs(embeddings, labels, test=table[list("cba")], test_labels=table.label)


def test_embeddings_are_read_once_and_copied(rng):
    X, y = make_embeddings(rng, 90, 4, 5)
    expected = fk.Pairs(X, y).auc()
    array = da.from_delayed(dask.delayed(lambda: X)(), X.shape, X.dtype)
    pairs = fk.Pairs(array, y)
    X[:] = np.nan
    assert pairs.auc() == expected


def test_same_set_is_rejected(rng):
    X, y = make_embeddings(rng, 90, 4, 5)
    order, array = rng.permutation(90), da.from_array(X, 40)
    with pytest.raises(ValueError, match="same 90 samples"):
        fk.Pairs(array, y, test=np.float32(X[order]), test_labels=y[order])
    other = X.copy()
    other[89, 0] = np.nextafter(other[89, 0], np.inf)
    assert sum(fk.Pairs(array, y, test=other, test_labels=y).counts) == 8100


def test_invalid_input_errors(rng):
    X, y = make_embeddings(rng, 90, 4, 5)
    X[70, 2] = np.nan
    array = da.from_array(X, 40)
    for arguments, options, message in [
        ((array, y), {}, r"embeddings\[60:90\] has NaN at row 10, column 2"),
        ((array, y[1:]), {}, "labels has 89, but embeddings has 90"),
        ((array[:0], y[:0]), {}, "embeddings has no rows"),
        ((array[:, 0], y), {}, "must be 2-D"),
        ((array, y), {"test": X[:, :3], "test_labels": y}, "but test has 3"),
        ((array, y), {"test_labels": y}, "test is None"),
        ((array, y), {"test": X}, "test_labels is None"),
        ((array, y), {"scorer": "dot"}, "scorer must be"),
        ((da.ma.masked_invalid(array), y), {}, "masked"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            fk.Pairs(*arguments, **options)
    with pytest.raises(ValueError, match="too large"):
        fk.Pairs(da.from_array(np.c_[[1e308, -1e308, 3]]), [0, 1, 0], scorer="euclidean").auc()


@pytest.mark.parametrize(
    ("row_count", "thread_count", "block_count"),
    [(240, 5, 3), (60_000, 2, 2), (60_000, 8, 4), (60_000, 100, 14), (200_000, 2, 4)],
)
def test_plan_uses_few_blocks_that_occupy_threads(row_count, thread_count, block_count):
    plan = plan_pass(row_count, None, 2048, ClusterSize(thread_count, math.inf))
    assert len(plan.boundaries) == block_count + 1


@pytest.mark.parametrize("count", [1, 2, 3, 6, 7])
def test_tasks_cover_each_block_pair_once(count):
    covered = []
    for block, other, is_diagonal in PassPlan([0] * (count + 1), None).list_tasks():
        diagonal = [(index, index) for index in (block, other) if index is not None]
        covered += diagonal if is_diagonal else [(block, other)]
    assert sorted(covered) == list(combinations_with_replacement(range(count), 2))
    tasks = PassPlan([0] * (count + 1), [0] * 5).list_tasks()
    assert sorted(task[:2] for task in tasks) == list(product(range(count), range(4)))


def test_graph_size_at_ten_million_rows(monkeypatch):
    cluster = ClusterSize(100, 8e9)
    tasks = list(plan_pass(10**7, None, 2048, cluster).list_tasks())
    assert len(tasks) == math.ceil(153**2 / 2)
    batches = []
    monkeypatch.setattr(block_pairs, "get_cluster_size", lambda: cluster)
    monkeypatch.setattr(
        block_pairs, "map_reduce", lambda _, batch, *__, **___: batches.append(batch) or len(batch)
    )
    assert block_pairs.reduce_in_batches(None, tasks, sum, None) == len(tasks)
    assert max(map(len, batches)) == 800
    # Each batch reads the blocks about equally often, so it spreads over the workers.
    assert max(Counter(block for task in batches[0] for block in task[:2]).values()) <= 12


@pytest.mark.parametrize("on_cluster", [False, True])
def test_progress_and_keyboard_interrupt(request, rng, on_progress, on_cluster):
    if on_cluster:
        request.getfixturevalue("client")
    X, y = make_embeddings(rng, 100, 4, 5)
    pairs, fractions = fk.Pairs(da.from_array(X, 30), y, progress=True), []

    def interrupt(_fraction):
        raise KeyboardInterrupt

    on_progress(interrupt)
    with pytest.raises(KeyboardInterrupt):
        pairs.at_fpr(0.1)
    on_progress(fractions.append)
    assert_array_equal(pairs.find_false_matches(), fk.Pairs(X, y).find_false_matches())
    task_count = 2 if on_cluster else 5
    assert fractions == [(index + 1) / task_count for index in range(task_count)]


@pytest.mark.posix
def test_worker_killed_during_pass(client, rng, on_progress, monkeypatch):
    monkeypatch.setattr(block_pairs, "_MAX_BLOCK_ROWS", 40)  # two batches
    X, y = make_embeddings(rng, 240, 12, 6)
    scorer, score = make_scorer("plda", rng, X)
    pairs = fk.Pairs(da.from_array(X, UNEVEN_CHUNKS), y, scorer=scorer, progress=True)
    pids = client.run(os.getpid)
    holders = client.who_has(client.futures_of(pairs._source.passes.blocks))
    address = Counter(workers[0] for workers in holders.values()).most_common(1)[0][0]
    remaining_pids = [pids[address]]
    on_progress(lambda _: remaining_pids and os.kill(remaining_pids.pop(), signal.SIGKILL))
    trials = list_trials(score, X, y)
    assert_array_equal(pairs.find_false_matches(), trials.list_errors(False, None, 1000))
    assert pairs.equal_error_rate() == trials.to_scores().equal_error_rate()
    assert address not in client.nthreads()
    client.wait_for_workers(2, timeout=60)  # the nanny restarts it, and later tests need it


@pytest.mark.linux
def test_embeddings_larger_than_worker_memory(cluster_options, tmp_path):
    memory_limit = 300_000_000
    X = da.random.default_rng(0).random((9400, 4096), chunks=(300, -1))
    y = np.arange(9400) // 2
    test = {"test": np.random.default_rng(1).random((10, 4096)), "test_labels": y[:10]}
    assert X.nbytes > memory_limit
    options = cluster_options | {"memory_limit": memory_limit, "local_directory": str(tmp_path)}
    settings = {
        # The interpreter takes a third of this limit, which the default of 0.6 does not allow for.
        "distributed.worker.memory.target": 0.2,
        "distributed.scheduler.allowed-failures": 0,
        "distributed.worker.profile.enabled": False,
    }
    with (
        dask.config.set(settings),
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster) as client,
    ):
        pids = client.run(os.getpid)
        with dask.config.set(scheduler=client):
            actual = fk.Pairs(X, y, **test).find_false_matches(limit=50)
        assert client.run(os.getpid) == pids  # the nannies killed no worker
        for pid in pids.values():
            status = Path(f"/proc/{pid}/status").read_text()
            assert 1024 * int(status.split("VmHWM:")[1].split()[0]) < X.nbytes
    assert_array_equal(actual, fk.Pairs(X.compute(), y, **test).find_false_matches(limit=50))
