import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import fisherkit as fk
from fisherkit._cli import main
from reference import run_python


@pytest.fixture
def run_command(capsys):
    def run_command(line):
        try:
            status = main(["evaluate", *line.split()])
        except SystemExit as error:
            status = error.code
        return status, *capsys.readouterr()

    return run_command


@pytest.fixture
def run_json(run_command):
    def run_json(line):
        status, out, err = run_command(f"{line} --json")
        assert status == 0, err
        return json.loads(out, parse_constant=pytest.fail)

    return run_json


def test_report_output(trials, run_command, run_json):
    trials.write_file("s", "{e} {t} {s}", shuffle=True)
    trials.write_file("k", "model test label sex\n{e} {t} {l} {g}")
    flags = "--by sex --method midpoint --p-target 0.2 --distances"
    options = {"method": "midpoint", "p_target": 0.2, "distances": True}
    expected = fk.report(trials.y_true, trials.y_score, by=trials.get_field("g"), **options)
    interpretation = fk.read_scores("s", "k").interpretation
    assert run_command(f"s --key k {flags}") == (0, f"{expected}\n", f"{interpretation}\n")
    assert run_command(f"s --key k {flags} --json")[2].startswith(interpretation)
    assert run_json(f"--key k {flags} s") == expected.rows


@pytest.mark.parametrize("method", ["kaldi", "asvspoof"])
def test_metric_options(trials, run_command, run_json, method):
    trials.write_file("s", "{e} {t} {s} {l}")
    flags = f"--method {method} --p-target 0.2 --p-target 0.05 --c-miss 10 --c-fa 2 --llr"
    flags += " --fpr 0.25 --fpr 0.5 --c-fa 2"
    options = {"p_target": [0.2, 0.05], "c_miss": 10, "c_fa": 2, "fprs": [0.25, 0.5], "llr": True}
    expected = fk.report(trials.y_true, trials.y_score, method=method, **options)
    assert run_command(f"s {flags}")[:2] == (0, f"{expected}\n")
    assert run_json(f"s {flags}") == expected.rows


@pytest.mark.parametrize(
    ("flags", "columns"),
    [("", [0, 1]), ("--group 2", [1]), ("--group 1 --group 2", [0, 1]), ("--independent", [])],
)
def test_interval_groups(trials, rng, run_command, flags, columns):
    ids = np.array([(f"s{a}", f"s{a}/{b}") for a in range(20) for b in range(4)])
    y_true = np.arange(len(ids)) % 2
    y_score = rng.normal(size=len(ids)) + y_true
    trials.write_file("s", map("{0[0]} {0[1]} {1} {2}".format, ids, y_score, y_true, strict=True))
    groups = ids[:, columns].squeeze() if columns else None
    expected = fk.report(y_true, y_score, intervals=True, groups=groups).rows
    _, out, err = run_command(f"s --intervals --json {flags}")
    assert expected[0]["eer_low"] is not None
    assert json.loads(out) == expected
    assert ("resample the IDs" if columns else "resample independent trials") in err


def test_missing_intervals_note(trials, run_command):
    status, _, err = run_command(trials.write_file("s", "{e} {real} {t} {s}") + " --intervals")
    assert status == 0
    assert "--independent" in err


def test_json_notes(trials, run_command):
    assert (
        "worse than chance"
        in run_command(trials.write_file("s", "{s} {l}") + " --distances --json")[2]
    )


def test_where_is_repeatable(trials, run_json):
    trials.write_file("s", "file,sex,speaker,score,label\n{t},{g},{e},{s},{l}")
    mask = np.arange(30) % 4 == 0
    expected = fk.report(trials.y_true[mask], trials.y_score[mask]).rows
    assert run_json("s --where speaker=m0 --where speaker=m1 --where sex=f") == expected


def test_negative_classes_and_attacks(trials, run_json):
    rows = run_json(trials.write_file("s", "{e} {t} {source} {sasv} {s}") + " --by 3")
    names = [row["condition"] for row in rows]
    assert names == [None, "nontarget", "spoof", "A07", "A08", "bonafide"]
    for row in rows[1:]:
        cells = np.array(trials.get_field("sasv" if row in rows[:3] else "source"))
        mask = trials.y_true | (cells == row["condition"])
        assert row["auc"] == pytest.approx(roc_auc_score(trials.y_true[mask], trials.y_score[mask]))


def test_condition_names_and_order(trials, run_json):
    rows = run_json(trials.write_file("s", "n,sex,score,y\n{n},{g},{s},{y}") + " --by sex --by n")
    expected = [None, "sex=f", "sex=m", *(f"n={n}" for n in range(30))]
    assert [row["condition"] for row in rows] == expected


def test_multiple_systems(trials, run_json):
    trials.write_file("k", "{e} {t} {l}")
    expected = fk.report(trials.y_true, {"a": trials.y_score, "b": trials.get_field("q")}).rows
    for a, b, key in [
        ("{e} {t} {s}", "{q} {e} {t}", "--key k"),
        ("{e} {t} {s} {l}", "{y} {e} {t} {q}", ""),
        ("{s} {l}", "{q} {l}", ""),
    ]:
        trials.write_file("a", a, shuffle=True), trials.write_file("b", b, shuffle=True)
        assert run_json(f"a b {key}") == expected
    assert (
        run_json(trials.write_file("s", "a,b,y\n{s},{q},{y}") + " --score a --score b") == expected
    )


def test_one_file_per_class(trials, run_json):
    lines = np.array(trials.format_lines("{g} {s}"))
    trials.write_file("p", lines[trials.y_true]), trials.write_file("n", lines[~trials.y_true])
    expected = fk.report(trials.y_true, trials.y_score, by=trials.get_field("g"))
    assert run_json("--positives p --negatives n --by 1") == expected.rows
    lines = np.array(trials.format_lines("{n},{s}"))  # as pandas saves a Series
    trials.write_file("p", [",0", *lines[trials.y_true]])
    trials.write_file("n", [",0", *lines[~trials.y_true]])
    assert run_json("--positives p --negatives n") == fk.report(trials.y_true, trials.y_score).rows


def test_json_infinite_threshold(trials, run_json):
    assert (
        run_json(trials.write_file("s", ["inf target", "0.5 nontarget"]))[0]["eer_threshold"]
        == np.inf
    )


def test_plot_escapes_names(trials, run_command):
    from matplotlib import rc_context

    names = [trials.write_file(name, "{s} {l}") for name in ("_a$^$", "b&c")]
    with rc_context({"svg.fonttype": "none"}):
        assert run_command(f"{' '.join(names)} --plot det.svg --method rocch")[0] == 0
    svg = Path("det.svg").read_text(encoding="utf-8")
    assert all(text in svg for text in (">_a$^$, EER", ">b&amp;c, EER", "(rocch)"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "give a file of scores"),
        ("absent", "absent: No such file"),
        (".", ".: "),
        ("s s", "given twice"),
        ("- --key -", "only one file"),
        ("s --by sex", "no column 'sex'"),
        ("s --method best", "invalid choice"),
        ("s --p-target 1 --p-target 0.5", "between 0 and 1"),
        ("s --fpr 2", "--fpr must lie between 0 and 1"),
        ("s --c-fa 0", "--c-fa must be positive"),
        ("s --c-miss 1 --c-miss 10", "--c-miss: takes one value, but is given both 1.0 and 10.0"),
        ("s --key a --key b", "--key: takes one value"),
        ("s --method threshold --method kaldi", "--method: takes one value"),
        ("s --positive a --positive b", "--positive: takes one value"),
        ("--positives a --positives b --negatives c", "--positives: takes one value"),
        ("s --plot absent/det.png", "No such file"),
        ("s --plot det.xyz", "xyz"),
        ("s fewer", "1 trial missing from fewer"),
        ("s flipped", "30 trials with another label in flipped"),
        ("s --where 1", "COLUMN=VALUE"),
        ("s --independent", "require --intervals"),
        ("--positives s", "given together"),
        ("--positives malformed --negatives plain", "'oops' in line 1"),
        ("--positives plain --negatives escape", r"\x1b[2J"),
    ],
)
def test_error_messages(trials, run_command, line, message):
    trials.write_file("s", "{e} {t} {s} {l}")
    trials.write_file("fewer", trials.format_lines("{e} {t} {s} {l}")[1:])
    trials.write_file(
        "flipped", [x[:-1] + "10"[int(x[-1])] for x in trials.format_lines("{e} {t} {s} {y}")]
    )
    trials.write_file("plain", "{s}"), trials.write_file("malformed", "oops\n{s}")
    trials.write_file("escape", ["0.5", "0.1", "\x1b[2J", "0.2"])
    status, out, err = run_command(line)
    (error,) = (line for line in err.splitlines() if line.startswith("fisherkit: "))
    assert (status != 0, out) == (True, "")
    assert message in error


def test_help_example(run_command):
    assert "fisherkit evaluate scores.txt --key" in run_command("--help")[1]


def test_gzip_from_standard_input(trials):
    text = Path(trials.write_file("s", "{s} {l}")).read_bytes()
    command = [sys.executable, "-m", "fisherkit", "evaluate", "-", "--json"]
    process = subprocess.run(command, input=gzip.compress(text), capture_output=True, check=True)
    assert json.loads(process.stdout) == fk.report(trials.y_true, trials.y_score).rows


def test_lazy_imports(trials):
    scores = Path(trials.write_file("s", "{e}  {t} {s}")).resolve()
    key = Path(trials.write_file("k", "{e} {t} {l}")).resolve()
    code = f"""
        import sys
        from fisherkit._cli import main
        assert main(["evaluate", {str(scores)!r}, "--key", {str(key)!r}, "--by", "1"]) == 0
        print({{"pandas", "pyarrow", "scipy", "matplotlib"}} & set(sys.modules))
    """
    assert run_python(code).endswith("set()")


def test_missing_plot_extra():
    code = """
        import sys
        from fisherkit._cli import main
        sys.modules["matplotlib"], sys.stderr = None, sys.stdout
        assert main(["evaluate", "scores", "--plot", "det.png"]) == 1
    """
    assert "'plot' extra" in run_python(code)


def test_manual_example(run_command, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    page = Path("docs/files.md").read_text(encoding="utf-8")
    line, expected = page.split("$ fisherkit evaluate ")[1].split("```")[0].split("\n", 1)
    status, out, err = run_command(line)
    assert (status, err + out) == (0, expected)
