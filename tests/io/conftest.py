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
    fields = []
    for n, (positive, score) in enumerate(zip(y_true.tolist(), y_score.tolist(), strict=True)):
        attack = f"A0{n % 2 + 7}"
        fields.append(
            {
                "n": n,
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

    def lines(layout, shuffle=False):
        """The layout's last line is a trial's, and any others come first."""
        head, _, row = layout.rpartition("\n")
        order = rng.permutation(TRIAL_COUNT) if shuffle else range(TRIAL_COUNT)
        body = [row.format(**fields[n], line=line) for line, n in enumerate(order)]
        return [*head.split("\n"), *body] if head else body

    def write(name, content, shuffle=False):
        text = lines(content, shuffle) if isinstance(content, str) else content
        (tmp_path / name).write_bytes("".join(f"{line}\n" for line in text).encode())
        return name

    def check(*paths, unit=1, **options):
        read = fk.read_scores(*paths, **options)
        assert read.y_true.dtype == bool
        np.testing.assert_array_equal(read.y_true, y_true)
        np.testing.assert_array_equal(read.y_score / unit, y_score)
        return read

    return SimpleNamespace(
        y_true=y_true,
        y_score=y_score,
        lines=lines,
        write=write,
        check=check,
        column=lambda name: [row[name] for row in fields],
    )
