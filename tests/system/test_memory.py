import os
import textwrap

import pytest

from memory_measurement import PRELUDE
from reference import run_python

pytestmark = [pytest.mark.uninstrumented, pytest.mark.linux]


@pytest.mark.parametrize(
    ("setup", "call", "max_megabytes"),
    [
        ("a, b = rng.random((2, 5_000_000))", "fk.equal_error_rate(a, b)", 16),
        ("a, b = rng.integers(0, 2, (5_000_000, 2)).T", "fk.equal_error_rate(a, b)", 16),
        ("a, b = make_data(2, 2_000_000)[0]", "fk.compute_roc_curve(a, b)", 96 + 16 + 5),
        (
            "a, b = make_data(2, 5_000_000)[0]",
            "fk.Scores(positives=a, negatives=b).summary()",
            40 + 5,
        ),
        ("X, y = make_data(200_000, 200)", "fk.compute_lda_transform(X, y)", 160 / 8),
        (
            "X, y = make_data(200_000, 200); X = np.asfortranarray(X)",
            "fk.compute_lda_transform(X, y)",
            160 / 8,
        ),
        (
            "X, y = make_data(200_000, 200); X = X.astype('>f2')",
            "fk.compute_lda_transform(X, y)",
            160 / 8,
        ),
        ("X, y = make_data(500, 80_000)", "fk.compute_lda_transform(X, y)", 160 / 3),
        ("X, y = make_data(10_000, 4000)", "fk.compute_lda_transform(X, y, 9, 70)", 160 / 2),
        (
            "X, _ = make_data(200_000, 200)",
            "fk.LdaTransform(np.eye(2, 200), np.ones(2)).apply(X)",
            160 / 6,
        ),
        (
            "X, y = make_data(9000, 200); s = fk.LdaStatistics()",
            "[s.update(X, y) for _ in range(60)]",
            50,
        ),
        (
            "X, _ = make_data(200_000, 200); i = np.arange(200_000)",
            "fk.cosine_scores(X, X, i, i)",
            5,
        ),
    ],
)
def test_input_is_not_copied(setup, call, max_megabytes):
    assert (
        float(run_python(f"{PRELUDE}{setup}\nprint(measure_peak_megabytes(lambda: {call}))"))
        < max_megabytes
    )


@pytest.mark.parametrize(
    ("shape", "max_megabytes"),
    [((1000, 20_000), 20 * 12.5), ((20_000, 16), 800 / 8)],
    ids=["float64 and int8 rows", "subset of scores"],
)
def test_all_pairs_peak_memory(shape, max_megabytes):
    call = "measure_peak_megabytes(lambda: fk.pairwise_equal_error_rate(X, y))"
    assert float(run_python(f"{PRELUDE}X, y = make_data{shape}\nprint({call})")) < max_megabytes


def test_small_calls_do_not_leak():
    code = """
        X, y = make_data(30, 3)
        names, index = y.astype(str).astype(object), np.arange(30)
        def run_calls(count):
            for _ in range(count):
                fk.equal_error_rate(X[:, 0], X[:, 1]), fk.compute_roc_curve(X[:, 0], X[:, 1])
                fk.compute_lda_transform(X, names).apply(X), fk.cosine_scores(X, X, index, index)
                fk.Scores.from_labels(y % 2, X[:, 0]).roc_curve()
                fk.pairwise_equal_error_rate(X, y)
                fk.LdaStatistics().update(X, y).solve()
                try:
                    fk.equal_error_rate([np.nan], [1])
                except ValueError:
                    pass
        run_calls(1000)
        sizes = [read_status("RssAnon")]
        for _ in range(3):
            run_calls(5000)
            sizes.append(read_status("RssAnon"))
        print(int(np.median(np.diff(sizes))))  # a leak grows in every interval
    """
    assert int(run_python(PRELUDE + textwrap.dedent(code))) < 100_000  # 20 bytes per iteration


MAPPING_LIMITS = pytest.mark.parametrize(
    ("rlimit", "usage_key"), [("RLIMIT_AS", "VmSize"), ("RLIMIT_DATA", "VmData")]
)


@MAPPING_LIMITS
def test_mapping_limit_raises_memory_error(rlimit, usage_key):
    code = f"""
        tall, wide, scores = make_data(4000, 500), make_data(300, 4000), rng.random(4_000_000)
        calls = [
            lambda: fk.compute_lda_transform(*tall, 9, 2000),
            lambda: fk.compute_lda_transform(*wide, 9, 200),
            lambda: fk.compute_roc_curve(scores, scores[:9]),
            lambda: fk.Scores.from_labels(scores > 0.5, scores, sample_weight=scores),
            lambda: fk.pairwise_equal_error_rate(*tall),
        ]
        outcomes = set()
        for spare_megabytes in [0, 2, 10, 30, 70, 150, 350, 10**6]:
            for index, call in enumerate(calls):
                ctypes.CDLL(None).malloc_trim(0)
                limit = read_status("{usage_key}") + spare_megabytes * 10**6
                resource.setrlimit(resource.{rlimit}, (limit, -1))
                try:
                    call()
                    outcomes.add((index, "done"))
                except MemoryError as error:
                    assert "bad_alloc" not in str(error)
                    outcomes.add((index, "raised"))
        print(len(outcomes))
    """
    malloc_options = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "65536"}
    assert run_python(PRELUDE + textwrap.dedent(code), env=os.environ | malloc_options) == "10"


@pytest.mark.usefixtures("linalg")
@MAPPING_LIMITS
@pytest.mark.parametrize("spare_megabytes", [60, 400])  # too little for a second thread, and enough
def test_eigensolver_under_mapping_limit(spare_megabytes, rlimit, usage_key):
    code = f"""
        import pathlib, resource, sys
        status = pathlib.Path("/proc/self/status").read_text()
        used = 1024 * int(status.split("{usage_key}:")[1].split()[0])
        resource.setrlimit(resource.{rlimit}, (used + {spare_megabytes} * 10**6, -1))
        values, _ = fk._core.linalg.leading_eigenpairs(np.ones((700, 700)), 1)
        print(round(values[0], 6), "scipy" in sys.modules)
    """
    assert run_python(code) == "700.0 False"


def test_worker_allocation_failure_raises_memory_error():
    # Each worker allocates its own scratch rows, 1 GB here, without a prior memory check.
    code = """
        X = np.broadcast_to(np.float16(1), (128, 4_000_000))
        transform = fk.LdaTransform(np.ones((1, 4_000_000), np.float32), np.ones(1, np.float32))
        resource.setrlimit(resource.RLIMIT_AS, (read_status("VmSize") + 300 * 10**6, -1))
        try:
            transform.apply(X)
        except MemoryError as error:
            print(fk.equal_error_rate([0], [1]).threshold, error)
    """
    assert run_python(PRELUDE + textwrap.dedent(code)).startswith("1.0 the call ran out of memory")


@pytest.mark.parametrize(
    "fit", ["fk.compute_lda_transform", "fk.sklearn.LinearDiscriminantAnalysis().fit"]
)
def test_memory_estimate_with_many_classes(fit):
    code = f"""
        X, y = rng.random((200_000, 64), np.float32), np.arange(200_000) // 2
        {fit}(X[:9000], y[:9000])
        used = measure_peak_megabytes(lambda: {fit}(X, y))
        resource.setrlimit(resource.RLIMIT_AS, (read_status("VmSize") + 40 * 10**6, -1))
        try:
            {fit}(X, y)
        except MemoryError as error:
            print(used / 1000 / float(str(error).split("needs ")[1].split()[0]))
    """
    assert 0.6 < float(run_python(PRELUDE + textwrap.dedent(code))) < 1.05
