"""Platform-specific C++ is confined to cpp/core/system and cpp/core/simd."""

import re
from collections import Counter
from pathlib import Path

import pytest

CPP = Path(__file__).parents[2] / "cpp"
PLATFORM_SPECIFIC = re.compile(
    r"\blong\b|__u?int128|__builtin|__attribute__|gnu::|\basm\b|#pragma (GCC|clang)"
    r"|_WIN32|__APPLE__|__linux__|__clang__|__x86_64__|__aarch64__|__AVX|__ARM_"
    r"|#include <(?!pybind11|numpy)[\w/]+\.h>"
)
INTRINSICS = re.compile(
    r"intrin\.h|arm_neon\.h|\b_mm\d*_\w+|\b__m(128|256|512|mask)"
    r"|\bv[a-z0-9_]+_[suf](8|16|32|64)\(|\b(u?int|float)\d+x\d+_t\b"
)
COMMENTS_AND_STRINGS = re.compile(r'//.*|"(?:[^"\\\n]|\\.)*"')

pytestmark = pytest.mark.skipif(not CPP.exists(), reason="requires the C++ source")


@pytest.mark.parametrize(
    ("pattern", "allowed_directories"),
    [(PLATFORM_SPECIFIC, {"core/system", "core/simd"}), (INTRINSICS, {"core/simd"})],
    ids=["platform", "intrinsics"],
)
def test_nonportable_code_is_confined(pattern, allowed_directories):
    matches = {
        path.relative_to(CPP): match[0]
        for path in CPP.rglob("*.*")
        if (match := pattern.search(COMMENTS_AND_STRINGS.sub("", path.read_text("utf-8"))))
    }
    assert {path.parent.as_posix() for path in matches} == allowed_directories, matches


def test_class_names_are_unique():
    """The linker would merge the inline members of two classes with the same name."""
    definition = re.compile(r"^(?:class|struct) (\w+) [:{]", re.MULTILINE)
    names = Counter(
        n for path in CPP.rglob("*.h") for n in definition.findall(path.read_text("utf-8"))
    )
    assert names["Range"] == 1
    assert [name for name, count in names.items() if count > 1] == []
