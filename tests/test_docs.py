"""Every example in the docstrings, the manual and examples/ runs."""

import doctest
import inspect
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

import fisherkit as fk

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PUBLIC = [getattr(fk, name) for name in fk.__all__] + [fk.sklearn.LinearDiscriminantAnalysis]


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


def find_python_blocks(page):
    return re.findall(r"^```(python|pycon)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_doctest(text, name, names):
    test = doctest.DocTestParser().get_doctest(text, {}, name, name, 0)
    test.globs = names
    assert doctest.DocTestRunner().run(test, clear_globs=False).failed == 0


def find_docstring_examples():
    for owner in PUBLIC:
        bases = [c for c in getattr(owner, "__mro__", ()) if c.__module__.startswith("fisherkit")]
        for item in [owner, *(item for cls in bases for item in vars(cls).values())]:
            item = getattr(item, "__func__", item)
            if callable(item) and ">>>" in (item.__doc__ or ""):
                yield item


@pytest.mark.parametrize(
    "item", list(find_docstring_examples()), ids=lambda item: item.__qualname__
)
def test_docstring(item):
    run_doctest(item.__doc__, item.__qualname__, {"fk": fk, "np": np})


@pytest.mark.parametrize(
    "page", [p for p in PAGES if find_python_blocks(p)], ids=lambda page: page.name
)
def test_page(page):
    names = {}
    for language, code in find_python_blocks(page):
        if language == "pycon":
            run_doctest(code, page.name, names)
        else:
            exec(compile(code, page.name, "exec"), names)


def test_api_reference_lists_every_public_name():
    text = (ROOT / "docs/api.md").read_text()
    documented = re.findall(r"^\.\. auto(?:class|function):: fisherkit\.(\S+)$", text, re.MULTILINE)
    submodule_names = [
        f"{name}.{member}" for name in ("plot", "sklearn") for member in getattr(fk, name).__all__
    ]
    assert sorted(documented) == sorted(fk.__all__ + submodule_names)


def test_docstrings_describe_every_parameter():
    owners = PUBLIC + [getattr(fk.plot, name) for name in fk.plot.__all__]
    missing = []
    for owner in owners:
        members = inspect.getmembers(owner, inspect.isroutine) if isinstance(owner, type) else []
        for name, item in [(owner.__name__, owner), *members]:
            if name.startswith("_") or not (getattr(item, "__module__", None) or "").startswith(
                "fisherkit"
            ):
                continue
            if re.search(r"(are those of|are as for|, as) `[\w.]+`", inspect.getdoc(item)):
                continue  # refers to the function that describes them
            missing += [
                f"{item.__qualname__}({parameter})"
                for parameter in inspect.signature(item).parameters
                if parameter.strip("_") not in ("self", "")
                and not re.search(rf"\b{parameter}\b", inspect.getdoc(item))
            ]
    assert missing == []


def test_digits_example(capsys):
    runpy.run_path(str(ROOT / "examples/digits.py"), run_name="__main__")
    before, after = map(float, re.findall(r"EER .*?([\d.]+)%", capsys.readouterr().out))
    assert after < 0.6 * before
    assert Path("det.png").exists()
