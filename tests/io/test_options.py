"""The keywords of `read_scores`, and the interpretation that it returns."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import fisherkit as fk


def test_interpretation(trials):
    lines = trials.format_lines("{e} {t} {s} {l}")
    lines[0] = lines[0].replace("nontarget", "target")
    scores, key = (
        trials.write_file("s", ["# run 3", *lines, "# end"]),
        trials.write_file("k", "{y} {e} {t}"),
    )
    assert trials.assert_read(scores, key).interpretation.splitlines() == [
        "s: format wespeaker, 30 trials, 2 comment lines skipped, score column 3",
        "k: format voxceleb, 30 trials, label column 1, positive '1', negative '0'",
        "joined on column 1 = 2, 2 = 3; the key overruled 1 label of column 4",
        "0 trials excluded",
    ]


def test_where(trials):
    key = trials.write_file("k", "{e} {t} alaw ita_tx {source} {cm} notrim {g}")
    scores = trials.write_file("s", "{t} {s}", shuffle=True)
    assert "--where subset=" in trials.assert_read(scores, key).interpretation
    for where in ({"subset": "f"}, {8: ["f"]}):
        result = fk.read_scores(scores, key, where=where)
        np.testing.assert_array_equal(result.y_score, trials.y_score[::2])
        np.testing.assert_array_equal(result.y_true, trials.y_true[::2])
        assert result["2"].tolist() == trials.get_field("t")[::2]
        assert "15 trials excluded" in result.interpretation
    for where, message in [({8: "eval"}, "only 'f', 'm'"), ({6: "spoof"}, "no positive trial")]:
        with pytest.raises(ValueError, match=message):
            fk.read_scores(scores, key, where=where)
    with pytest.raises(ValueError, match="1 trial missing"):
        fk.read_scores(
            trials.write_file("s", trials.format_lines("{t} {s}")[:-1]), key, where={8: "f"}
        )


def test_id_columns(trials):
    scores = trials.write_file("s", "a,b,score\n{t},{nt},{s}", shuffle=True)
    key = trials.write_file("k", "c,b,label\n{t},{n},{y}")
    with pytest.raises(ValueError, match="unknown to k"):
        fk.read_scores(scores, key)
    trials.assert_read(scores, key, id_columns="a=c")
    trials.assert_read(scores, key, id_columns=[1])
    with pytest.raises(ValueError, match="26 duplicated trials"):
        fk.read_scores(trials.write_file("s", "{e} {t} {s} {l}"), id_columns=1)


def test_format_overrides_detection(trials):
    scores = trials.write_file("s", "{ne} {nt} {s} {y}")
    trials.assert_read(scores, format="wespeaker")
    for name, message in [("table", "--score"), ("nist", "modelid"), ("csv", "must be one of")]:
        with pytest.raises(ValueError, match=message):
            fk.read_scores(scores, format=name)


def test_encoding(trials):
    Path("s").write_bytes("\n".join(trials.format_lines("é{t} {s}")).encode("cp1252"))
    Path("k").write_bytes("\n".join(trials.format_lines("é{t} {l}")).encode("utf-16"))
    assert trials.assert_read("s", "k", encoding="cp1252")["1"][0] == "é0007"


def test_label_column_overrides_bob_identities(trials):
    trials.assert_read(trials.write_file("s", "claimed_id,real_id,label,score\n{e},{e},{sasv},{s}"))


def test_unrecognized_key_labels(trials):
    scores = trials.write_file("s", "u{t} {s}", shuffle=True)
    for key in ("u{t} c{y}", "file status\nu{t} c{y}", "file,label\nu{t},c{y}"):
        trials.assert_read(scores, trials.write_file("k", key), positive="c1")
    # The first trial has no recognized value, but it is not a header.
    labels = np.where(trials.y_true, "spoof", "human")
    key = [f"u{t} {label}" for t, label in zip(trials.get_field("t"), labels, strict=True)]
    trials.assert_read(scores, trials.write_file("k", key), positive="spoof")


def test_header_fixes_column_count(trials):
    scores = trials.write_file("s", "id,score\n{n},{nt}", shuffle=True)
    result = fk.read_scores(scores, trials.write_file("k", "id,label\n{n},{y}"))
    assert result.y_score.tolist() == trials.get_field("nt")


def test_pickle_preserves_interpretation(trials):
    result = trials.assert_read(trials.write_file("s", "{s} {l}"))
    assert pickle.loads(pickle.dumps(result)).interpretation == result.interpretation != ""
    old = pickle.loads((Path(__file__).parents[1] / "data/scored-trials-0.2.0.pickle").read_bytes())
    assert (old.y_true.tolist(), old.y_score.tolist()) == ([True, False], [2.5, -1.5])
    assert (old["2"].tolist(), old.interpretation) == (["007", "042"], "")


def test_header_may_contain_label_word(tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text("label,attack,asv\ntarget,bonafide,0.7\nnontarget,bonafide,0.3\n")
    trials = fk.read_scores(path, score="asv")
    assert (trials.y_true.tolist(), trials.y_score.tolist()) == ([True, False], [0.7, 0.3])


def test_correct_column_is_not_inferred_as_labels(tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text("score,correct\n0.9,1\n0.1,1\n0.6,0\n0.4,0\n0.8,1\n")
    with pytest.raises(ValueError, match="--label"):
        fk.read_scores(path)
    assert fk.read_scores(path, label="correct").y_true.sum() == 3
