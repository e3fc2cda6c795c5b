import re
from importlib.metadata import version

import pytest

import fisherkit as fk
from reference import run_python


def test_small_calls_import_no_optional_package():
    code = """
        import sys
        fk.compute_lda_transform([[0], [1], [5], [7]], [0, 0, 1, 1]).apply([1])
        fk.Scores(positives=[1], negatives=[0]).summary()
        packages = {"scipy", "sklearn", "matplotlib", "dask", "tqdm", "pandas", "narwhals"}
        print(packages & set(sys.modules))
    """
    assert run_python(code) == "set()"


@pytest.mark.parametrize(
    ("package", "statement", "extra"),
    [
        ("sklearn", "import fisherkit.sklearn", "sklearn"),
        ("matplotlib", "fk.plot", "plot"),
        ("tqdm", "fk.compute_lda_transform([[0], [1], [5]], [0, 0, 1], progress=True)", "progress"),
    ],
)
def test_import_error_names_extra(package, statement, extra):
    code = f"""
        import sys
        sys.modules["{package}"] = None
        try:
            {statement}
        except ImportError as error:
            print(error)
    """
    assert re.search(rf"'{extra}' extra", run_python(code))


def test_version_matches_metadata():
    assert fk.__version__ == version("fisherkit")
