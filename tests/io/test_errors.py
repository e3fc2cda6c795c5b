"""Invalid and ambiguous files. Each message has the file, the count and the first case."""

import gzip
from pathlib import Path

import numpy as np
import pytest

import fisherkit as fk


def assert_rejected(message, *paths, **options):
    with pytest.raises(ValueError, match=message):
        fk.read_scores(*paths, **options)


def test_unmatched_trials(trials):
    key, lines = trials.write_file("key", "{e} {t} {l}"), trials.format_lines("{e} {t} {s}")
    for changed, message in [
        (
            lines[:3] + lines[5:],
            "key: 2 trials missing from scores; the first is line 4: 'm3 0010'",
        ),
        ([*lines, "", "m9 0007 1.5"], "scores: 1 trial unknown to key; .* line 32: 'm9 0007'"),
        ([*lines, "m1 0007 1.5"], "scores: 1 trial unknown to key"),
        ([*lines, "m8 0007 1.5", "m9 0007 1.5"], "scores: 2 trials unknown to key"),
        ([*lines[:-1], "m1 36 1.5"], "unknown to key.*'m1 36'.*1 trial missing.*'m1 0036'"),
        ([*lines[:-1], lines[2]], "scores: 1 duplicated trial.* line 30: 'm2 0009'"),
        (trials.format_lines("{e} {t}.wav {s}"), "30 trials unknown to key.*'m0 0007.wav'"),
        (
            trials.format_lines("x{e} x{t} {s}"),
            "shares no column of IDs.*'xm0 x0007' and 'm0 0007'",
        ),
        (trials.format_lines("{s}")[1:], "scores: 29 scores for 30 in key"),
        (trials.format_lines(",score\n{n},{s}", shuffle=True), "row numbers .* are out of order"),
        (trials.format_lines("{t},{y},{nt}"), "columns 2, 3|decimal comma"),
        (np.roll(trials.format_lines("{s} {l}"), 1), "scores: 20 trials with another label in key"),
        (np.roll(trials.format_lines("{s} {y}"), 1), "scores: 20 trials with another label in key"),
        (trials.format_lines("{n},{nt}"), "one score with a decimal comma, or an ID and a score"),
    ]:
        assert_rejected(message, trials.write_file("scores", changed), key)


def test_read_scores_rejects_key_as_scores(trials):
    assert_rejected("key: no column of scores", trials.write_file("key", "{y} {e} {t}"), "key")
    trials.assert_read(trials.write_file("both", "{e} {t} {s} {y}"), "both")


def test_missing_label(trials):
    path = trials.write_file("s", [*trials.format_lines("{s} c{y}"), "0.5 NA"])
    assert_rejected("1 missing label.* line 31: 'NA'", path, positive="c1")


def test_repeats_option(trials):
    key, scores = trials.format_lines("{e} {t} {l}"), trials.format_lines("{e} {t} {s}")
    paths = (
        trials.write_file("scores", scores + scores[:2]),
        trials.write_file("key", key[:2] + key),
    )
    assert_rejected("key: 2 duplicated trials.* line 3.*--repeats", *paths)
    assert fk.read_scores(*paths, repeats=True).y_score.tolist() == [
        *trials.y_score[:2],
        *trials.y_score,
    ]
    assert_rejected("2 trials missing", trials.write_file("scores", scores), "key", repeats=True)


def test_duplicates_without_key(trials):
    lines = trials.format_lines("{e} {t} {s} {l}")
    assert_rejected(
        "1 duplicated trial.* line 31", trials.write_file("s", [*lines, "m0 0007 9.5 nontarget"])
    )
    assert_rejected("30 duplicated trials", trials.write_file("s", lines + lines))
    trials.assert_read(trials.write_file("s", "{e} {real} {g} {s} {l}"))  # speakers, not recordings


@pytest.mark.parametrize("line", [0, 1])
@pytest.mark.parametrize("invalid", ['""', "#DIV/0!", "#N/A", "None", "0.5x"])
def test_invalid_score_in_single_column(trials, invalid, line):
    lines = trials.format_lines("{s}")
    lines[line] = invalid
    paths = trials.write_file("s", lines), trials.write_file("key", "{l}")
    assert_rejected(f"1 empty or non-numeric score.* line {line + 1}:", *paths)


@pytest.mark.parametrize("line", [0, 1, 29])
@pytest.mark.parametrize("invalid", ["", "nan", "NA", "abc", "1.2.3", "54%", "1,5"])
@pytest.mark.parametrize("layout", ["{s};{l}", "{t};{s};{y}", "id;score;label\n{t};{s};{l}"])
def test_invalid_score(trials, layout, invalid, line):
    lines = trials.format_lines(layout)
    line += len(lines) - 30
    lines[line] = lines[line].replace(str(trials.y_score[line - len(lines)]), invalid)
    assert_rejected(
        f"s: 1 empty or non-numeric score.* line {line + 1}: '{invalid}'",
        trials.write_file("s", lines),
    )


@pytest.mark.parametrize("line", [0, 1, 29])
@pytest.mark.parametrize(
    "invalid", ["m0", "m0 0007", "m0 0007 target", "m0  0.5 target", "a b c 0.5 1"]
)
@pytest.mark.parametrize("separator", " \t,")
def test_wrong_column_count(trials, separator, invalid, line):
    lines = trials.format_lines("{e} {t} {s} {l}".replace(" ", separator))
    lines[line] = separator.join(invalid.split())
    path = trials.write_file("s", ["", *lines])
    assert_rejected(f"s: 1 malformed line.* line {line + 2},", path)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("x,0.5,targte", "1 unknown label.* line 32: 'targte'"),
        ("x,0.5,", "1 missing label"),
        ("x,0.5,genuine", "name the positive one with --positive"),
        ("id,score,label", "line 32"),
    ],
)
def test_invalid_label(trials, last, message):
    assert_rejected(
        message, trials.write_file("s", [*trials.format_lines("id,score,label\n{t},{s},{l}"), last])
    )


@pytest.mark.parametrize(
    ("layout", "message", "options"),
    [
        ("{q} {s} {l}", "columns 1, 2: choose with --score", {"score": 2}),
        ("cm-score,asv-score,key\n{q},{s},{l}", "'cm-score', 'asv-score'", {"score": "ASV-score"}),
        ("{yn} {s} {y}", "columns 1, 3: choose with --label", {"label": 3}),
        ("score,class\n{s},c{y}", "--positive", {"positive": "c1"}),
        ("score,class,clean\n{s},1{y},{yn}", "'class', 'clean'", {"positive": 11}),
        ("{s} c{y}", "unknown labels.*--positive", {"positive": "c1"}),
        ("Decision,distance\n{b},{s}", "--label", {"label": "Decision"}),
        ("same_camera,mine,is_match\n{yn},{s},{y}", "--label", {"label": "is_match"}),
        ("status,score,flagged\nc{y},{s},{yn}", "--label", {"label": 1, "positive": "c1"}),
        ("prob,quality_score,label\n{s},{q},{y}", "--score", {"score": "prob"}),
        ("inliers,elapsed,label\n{nt},{s},{y}", "--score", {"score": "elapsed"}),
        ("quality,y\n{s},{y}", "--score", {"score": "quality"}),
        ("Scores and labels\n{nt} {s} {y}", "may be a title: choose with --score", {"score": 2}),
        ("class,score,clean\n{y},{s},{yn}", "--label", {"label": "class"}),
        ("label,type,score\n{e},{l},{s}", "--label", {"label": "type"}),
    ],
)
def test_ambiguous_roles(trials, layout, message, options):
    assert_rejected(message, trials.write_file("s", layout))
    trials.assert_read("s", **options)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("{e} {nt} {l}", "no column of scores"),
        ("{nt} {l}", "column 1 may hold scores or IDs"),
        ("{e} {t} {l}", "no column.* of scores"),
        ("{e} {t} {l} tensor({s})", "no column.* of scores; the first trial is 'm0 0007"),
        ("a,b,score,label\n{e},{t},{sign},{t},{l}", "30 malformed lines.* has 5 columns, not 4"),
        ("{t},{ne},{nt},{y}", "split at a decimal comma"),
        ('{{"score": {s}, "label": {y}}}', "not a table"),
        ("{e} {nt} tensor({s}) {g} {l}", "may hold scores or IDs"),
        ("0,1\n{s},{y}", "may be a trial or pandas' column numbers"),
        ("{ne},{nt:03} {l}", "decimals or thousands"),
        ("test channel LLR\n{t} {y} {s}", "no column.* of labels.*--key"),
        ("{s} target", "no negative trial"),
        ("{s} 0", "no positive trial"),
    ],
)
def test_invalid_tables(trials, layout, message):
    assert_rejected(message, trials.write_file("s", layout))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b" \n\n", "is empty"),
        (b"score,label\n", "no trials"),
        (b"PK\3\4\0\0\0\1\0\0abc", "not a table"),
        (b"1.204;1\n950;1\n87;0\n", "'1.204' may mark decimals or thousands"),
        (b"Jos\xe9 0.5 1\nAnn 0.1 0\n", "--encoding"),
        (gzip.compress(b"0.5 1\n0.1 0\n" * 9)[:-12], "cannot decompress"),
        (b'a,0.5,1\n"b,0.5,1\n"c,0.1,0\nd,0.1,0\n', "not closed"),
        (b'"a,0.5,1\nb,0.5,1\nc,0.1,1\nd,0.3,0\n', "line 1, .* not closed"),
    ],
    ids=range(9),
)
def test_invalid_text(trials, content, message):
    Path("s").write_bytes(content)
    assert_rejected(message, "s")


def test_missing_file_or_column(trials):
    with pytest.raises(FileNotFoundError):
        fk.read_scores("absent")
    assert_rejected("no column 'llr' among 1, 2", trials.write_file("s", "{s} {l}"), score="llr")


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("layout", ["u{0} {1} {2:d}", "m u{0} {1} {2:d}", "u{0} {1} {3}"])
def test_decisions_as_labels(trials, layout, sign):
    decisions = (sign * trials.y_score > sign * 0.5).tolist()
    rows = enumerate(zip(trials.y_score, decisions, strict=True))
    lines = [layout.format(n, s, d, "bonafide" if d else "spoof") for n, (s, d) in rows]
    assert_rejected("decisions.*--key.*--label", trials.write_file("s", lines))
    assert fk.read_scores("s", label=len(layout.split())).y_true.tolist() == decisions
    lines.append(layout.format(30, sign * 9.5, False, "spoof"))  # one error suffices
    assert len(fk.read_scores(trials.write_file("s", lines))) == 31


def test_self_comparisons_as_bob_labels(trials):
    for conditions in ("x", "xy"):
        lines = [f"u{a} u{b} {c} 0.{a}{b}" for a in range(4) for b in range(4) for c in conditions]
        assert_rejected("--label", trials.write_file("s", lines))
        assert fk.read_scores("s", format="bob").y_true.sum() == 4 * len(conditions)


def test_repeats_rejects_different_trials(trials):
    paths = trials.write_file("s", "{e} {s}", shuffle=True), trials.write_file("k", "{e} {t} {cm}")
    for repeats in (False, True):
        with pytest.raises(ValueError, match="needs another ID column") as error:
            fk.read_scores(*paths, repeats=repeats)
        assert "--repeats" not in str(error.value)


def test_countermeasure_scores_require_label(trials):
    key = trials.write_file("k", "filename cm-label asv-label\n{t} {cm} {sasv}")
    assert_rejected("--label", trials.write_file("s", "filename cm-score\n{t} {s}"), key)
    trials.assert_read("s", key, label="cm-label")


def test_common_fractional_column(trials):
    key = trials.write_file("k", "duration,label\n{q},{y}")
    assert_rejected("'duration' differs", trials.write_file("s", "duration,sc\n{q},{s}", True), key)
    trials.assert_read("s", key, id_columns="duration")
    key = trials.write_file("k", "time,label\n{q},{y}")
    assert_rejected("no column of scores", trials.write_file("s", "time,quality\n{q},{s}"), key)


def test_ambiguous_comment(trials):
    lines = [*trials.format_lines("{t} {s} {l}"), "#0099 0.5 target"]
    assert_rejected("1 line with a leading '#'.* line 31", trials.write_file("s", lines))
    for marker in ("#", "%"):
        lines = trials.format_lines("u{t},{s},{y}")
        trials.assert_read(trials.write_file("s", [f"{marker} name, score, label", *lines]))
        path = trials.write_file("s", [f"{marker} 1 hit,0.9,1", *lines])
        assert_rejected("line 1 may be a comment or a trial", path)
        path = trials.write_file("s", [f'"{marker} 1 hit",0.9,1', *lines])
        assert len(fk.read_scores(path)) == 31


@pytest.mark.parametrize(
    "name", ["nontarget", "is_spoof", "isImpostor", "spoofed", "not_target", "deepfake"]
)
def test_negated_label_name(trials, name):
    rows = zip(~trials.y_true, trials.y_score, strict=True)
    path = trials.write_file("s", [f"{name},score", *(f"{y:d},{s}" for y, s in rows)])
    assert_rejected("--positive", path)
    trials.assert_read(path, positive=0)


@pytest.mark.parametrize(("header", "row"), [("class", "{0}"), ("label,target", "{0},{1}")])
def test_named_decisions(trials, header, row):
    decisions = (trials.y_score > 0.5).astype(int)
    rows = zip(decisions, trials.get_field("l"), trials.y_score, strict=True)
    path = trials.write_file("s", [f"{header},score", *((row + ",{2}").format(*x) for x in rows)])
    assert_rejected("decisions.*--label", path)


@pytest.mark.parametrize("name", ["label", "key", "target"])
def test_perfect_system_with_named_labels(trials, name):
    path = trials.write_file("s", [f"llr,{name}", "0.9,1", "0.2,0", "0.8,1"])
    assert fk.read_scores(path).y_true.tolist() == [True, False, True]


def test_key_errors_do_not_recommend_key(trials):
    scores = trials.write_file("s", "{e} {t} {s}")
    for layout in ("{e} {t}", "{e} {t} c{y}"):
        assert_rejected("^k: (?!.*--key).*--label", scores, trials.write_file("k", layout))


def test_format_error_lists_column_names(trials):
    path = trials.write_file("s", "{s} {l}")
    assert_rejected("or 'claimed_id real_id'", path, format="bob")


@pytest.mark.parametrize("line", [0, 29])
def test_max_line_length(trials, line):
    lines = trials.format_lines("{t} {s} {l}")
    lines[line] = "1" * (65_534 - len(lines[line])) + "x" + lines[line]
    trials.assert_read(trials.write_file("s", lines))
    lines[line] = "1" + lines[line]
    assert_rejected(f"line {line + 1}, which is longer than 65,535", trials.write_file("s", lines))


@pytest.mark.linux
def test_memory_error_names_file(trials):
    Path("s").write_bytes(b"1 " * 30_000 + b"\n" * 20_000_000)  # 2.4 TB of cell offsets
    with pytest.raises(MemoryError, match="out of memory while reading s"):
        fk.read_scores("s")
