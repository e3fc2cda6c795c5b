"""The CPU and memory limits of the host, on each operating system."""

import os
import sys

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__

import fisherkit as fk
from fisherkit import _core
from reference import run_python

pytestmark = pytest.mark.uninstrumented


def test_memory_error_reports_required_size():
    scores = np.broadcast_to(0.0, 10**12)
    with pytest.raises(MemoryError, match=r"needs 32000\.00 GB"):
        fk.compute_roc_curve(scores, [1])
    with pytest.raises(MemoryError, match=r"needs 8000\.00 GB"):
        fk.Scores(positives=scores, negatives=[1])
    X, y = np.broadcast_to(0.0, (10**6, 10**7)), np.arange(10**6) % 2
    with pytest.raises(MemoryError, match=r"needs \d+\.\d+ GB"):
        fk.compute_lda_transform(X, y, extra_pca_dims=10**6)
    with pytest.raises(MemoryError, match=r"needs \d+\.\d+ GB"):
        fk.pairwise_equal_error_rate(X, y)


@pytest.mark.parametrize(
    ("name", "features"),
    [
        ("avx2", "AVX2 FMA3"),
        ("avx512", "AVX512_SKX"),
        ("avx512-vnni", "AVX512_SKX AVX512VNNI"),
        ("dotprod", "ASIMDDP"),
    ],
)
def test_instruction_sets_match_numpy(name, features):
    is_supported = all(__cpu_features__.get(feature) for feature in features.split())
    assert (name in _core.instruction_sets()) == is_supported


def test_default_thread_limit():
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}

    def get_thread_limit(**variables):
        return int(run_python("print(fk._core.get_thread_limit())", env=environment | variables))

    expected = min(os.process_cpu_count(), _core.read_cgroup_cpu_quota())
    assert get_thread_limit() == get_thread_limit(OMP_NUM_THREADS="100000") == expected
    assert get_thread_limit(OMP_NUM_THREADS="1") == 1


@pytest.mark.skipif(sys.platform != "win32", reason="test_threads covers Linux; macOS has none")
def test_windows_affinity_limits_threads():
    code = """
        import ctypes
        this_process, first_core = ctypes.c_void_p(-1), ctypes.c_size_t(1)
        assert ctypes.windll.kernel32.SetProcessAffinityMask(this_process, first_core)
        print(fk._core.get_thread_limit())
    """
    assert run_python(code) == "1"
