"""Python imports, lazy ones included, and C++ includes follow the order of the stages."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import fisherkit as fk

ROOT = Path(fk.__file__).parent
CORE = Path(__file__).parents[1] / "cpp/core"
CORE_STAGES = [
    "system",
    "simd",
    "arrays",
    "text",
    "linalg",
    "statistics",
    "lda",
    "plda",
    "scoring",
    "metrics",
    "all_pairs",
    "calibration",
]
# _scoring precedes _models, because training returns a Plda, which is a scorer.
STAGES = ["_validation", "_scoring", "_models", "_metrics", "_reporting", "_io"]
ADAPTERS = {"", "__main__", "_cli", "plot", "sklearn"}  # "" is the package's own __init__
# Each module of _dask belongs to the stage that dispatches to it, by default _validation.
DASK_STAGES = {
    "embedding_blocks": "_scoring",
    "search": "_scoring",
    "lda": "_models",
    "scatter": "_models",
    "statistics": "_models",
    "equal_error_rate": "_metrics",
    "pair_passes": "_metrics",
    "pairs": "_metrics",
}


def get_module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


MODULE_PATHS = {get_module_name(path): path for path in ROOT.rglob("*.py")}


def find_imports(path):
    package = get_module_name(path.with_name("__init__.py"))
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for member in (f"{source}.{alias.name}" for alias in node.names):
                yield member if member in MODULE_PATHS or member == "fisherkit._core" else source


IMPORT_GRAPH = {
    name: set(find_imports(path)) & MODULE_PATHS.keys() for name, path in MODULE_PATHS.items()
}


def get_stage_index(module):
    _, subpackage, submodule, *_ = [*module.split("."), "", ""]
    if subpackage == "_dask":
        subpackage = DASK_STAGES.get(submodule, "_validation")
    if subpackage in ADAPTERS:
        return len(STAGES)
    return STAGES.index(subpackage) if subpackage in STAGES else -1


def test_no_import_cycle():
    assert "fisherkit._dask.chunks" in IMPORT_GRAPH["fisherkit._validation.alignment"]  # lazy
    TopologicalSorter(IMPORT_GRAPH).prepare()


def test_python_imports_follow_stage_order():
    violations = [
        (importer, module)
        for importer, imported in IMPORT_GRAPH.items()
        for module in imported
        if get_stage_index(module) > get_stage_index(importer)
    ]
    assert violations == []


@pytest.mark.skipif(not CORE.exists(), reason="requires the C++ source")
def test_cpp_includes_follow_stage_order():
    includes = [
        (path.relative_to(CORE), header)
        for path in CORE.rglob("*.*")
        for header in re.findall(r'^#include "(.+)"', path.read_text("utf-8"), re.MULTILINE)
    ]
    assert {path.parts[0] for path, _ in includes} == set(CORE_STAGES)
    violations = [
        (path, header)
        for path, header in includes
        if header.split("/")[0] not in CORE_STAGES[: CORE_STAGES.index(path.parts[0]) + 1]
    ]
    assert violations == []


def test_dask_imports_are_confined():
    importers = {
        name
        for name, path in MODULE_PATHS.items()
        if {module.split(".")[0] for module in find_imports(path)} & {"dask", "distributed"}
    }
    assert {name.split(".")[1] for name in importers} == {"_dask"}
