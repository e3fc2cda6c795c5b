import math
import os
import shutil
import sys
from collections import defaultdict
from importlib import import_module

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import ThreadpoolController

from fisherkit import _core

os.environ["MPLBACKEND"] = "agg"
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    database=None,
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--require-all", action="store_true", help="fail if an optional tool is missing"
    )
    parser.addoption("--max-cases", type=int, help="run only this many cases of each test function")


def pytest_collection_modifyitems(config, items):
    if (max_cases := config.getoption("--max-cases")) is None:
        return
    cases = defaultdict(list)
    for item in items:
        cases[item.path, item.originalname].append(item)
    # Evenly spaced from the last case, which has the widest instruction set and the most threads.
    items[:] = [
        item for group in cases.values() for item in group[:: -math.ceil(len(group) / max_cases)]
    ]


def pytest_runtest_setup(item):
    for mark, holds in {"linux": sys.platform == "linux", "posix": os.name == "posix"}.items():
        if item.get_closest_marker(mark) and not holds:
            pytest.skip(f"only on {mark}")


@pytest.fixture(scope="session")
def import_optional(request):
    """Import a module that the `test` extra does not install, or skip the test."""
    return import_module if request.config.getoption("--require-all") else pytest.importorskip


@pytest.fixture(scope="session")
def dlib(import_optional):
    return import_optional("dlib_oracle")


@pytest.fixture(scope="session")
def linalg(import_optional):
    """The bindings that the CMake option FISHERKIT_TEST_BINDINGS adds."""
    return import_optional("fisherkit._core.linalg")


@pytest.fixture(scope="session")
def kaldi(request):
    if shutil.which("ivector-compute-plda") is None:
        fail_or_skip = pytest.fail if request.config.getoption("--require-all") else pytest.skip
        fail_or_skip("Kaldi's programs are not on PATH")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[1, 5], ids=["serial", "five-threads"])
def threads(request):
    with ThreadpoolController().select(internal_api="fisherkit").limit(limits=request.param):
        yield request.param


@pytest.fixture(params=_core.instruction_sets())
def instruction_set(request):
    _core.use_instruction_set(request.param)
    yield request.param
    _core.use_instruction_set(_core.instruction_sets()[-1])


@pytest.fixture(scope="session", autouse=True)
def references_on_one_thread():
    """On a busy machine, OpenBLAS's spinning threads make an SVD a hundred times as slow."""
    with ThreadpoolController().select(internal_api="openblas").limit(limits=1):
        yield
