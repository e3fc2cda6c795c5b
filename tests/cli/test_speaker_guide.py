"""The shell lines of the speaker guide give the scores of their Python form."""

import re
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from fisherkit._cli import main

GUIDE = Path(__file__).parents[2] / "docs/verification.md"


def test_shell_lines_match_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = GUIDE.read_text().partition("\n## PLDA")[0]
    names = {}
    for code in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(code, names)
    commands = re.findall(r"^fisherkit (score .*) \| fisherkit evaluate -(.*)", text, re.MULTILINE)
    for (command, flags), name in zip(commands, ["as_norm_scores", "plda_scores"], strict=True):
        assert main([*command.split(), "--output", "scores"]) == 0
        assert_allclose(np.loadtxt("scores", usecols=2), names[name], rtol=0, atol=1e-10)
        assert main(["evaluate", "scores", *flags.split()]) == 0
