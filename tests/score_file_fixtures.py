"""The `trials` fixture, shared by the tests of the reader and of the command."""

from types import SimpleNamespace

import numpy as np
import pytest

import fisherkit as fk

TRIAL_COUNT = 30


@pytest.fixture
def trials(rng, tmp_path, monkeypatch):
    """Synthetic trials, and functions that write them in any layout and check the result."""
    monkeypatch.chdir(tmp_path)
    y_true = np.arange(TRIAL_COUNT) % 3 == 1
    y_score = (rng.normal(size=TRIAL_COUNT) + 1.5 * y_true).round(4)
    fields = []  # e, t: enrollment and test IDs; s: score; y, l: labels; q: a fractional column
    for n, (positive, score) in enumerate(zip(y_true.tolist(), y_score.tolist(), strict=True)):
        attack = f"A0{n % 2 + 7}"
        fields.append(
            {
                "n": n,
                "half": n // 2,
                "bit": n % 2,
                "e": f"m{n % 4}",
                "t": f"{n + 7:04}",
                "ne": n % 4 + 2,
                "nt": 3 * n + 11,
                "pe": f"id1{n % 6}/x-Y_z/0001.wav",
                "pt": f"id1{(n // 6 + n) % 6}/x-Y_z/0001.wav",
                "real": f"m{n % 4}" if positive else "other",
                "pad": f"m{n % 4}" if positive else "attack",
                "s": score,
                "comma": str(score).replace(".", ","),
                "integer": round(10_000 * score),
                "y": int(positive),
                "b": positive,
                "sign": 1 if positive else -1,
                "l": "target" if positive else "nontarget",
                "cm": "bonafide" if positive else "spoof",
                "sasv": ("nontarget", "target", "spoof")[n % 3],
                "attack": "-" if positive else attack,
                "source": attack if n % 3 == 2 else "bonafide",
                "g": "fm"[n % 2],
                "yn": "YN"[n % 5 % 2],
                "q": 1.25 + n,
            }
        )

    def format_lines(layout, shuffle=False):
        """Repeat the last line of `layout` for each trial, after its other lines."""
        head, _, row = layout.rpartition("\n")
        order = rng.permutation(TRIAL_COUNT) if shuffle else range(TRIAL_COUNT)
        body = [row.format(**fields[n], line=line) for line, n in enumerate(order)]
        return [*head.split("\n"), *body] if head else body

    def write_file(name, content, shuffle=False):
        text = format_lines(content, shuffle) if isinstance(content, str) else content
        (tmp_path / name).write_bytes("".join(f"{line}\n" for line in text).encode())
        return name

    def assert_read(*paths, scale=1, **options):
        result = fk.read_scores(*paths, **options)
        assert result.y_true.dtype == bool
        np.testing.assert_array_equal(result.y_true, y_true)
        np.testing.assert_array_equal(result.y_score / scale, y_score)
        return result

    return SimpleNamespace(
        y_true=y_true,
        y_score=y_score,
        format_lines=format_lines,
        write_file=write_file,
        assert_read=assert_read,
        get_field=lambda name: [row[name] for row in fields],
    )
