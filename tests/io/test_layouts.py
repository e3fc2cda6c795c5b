"""Each documented layout reads without options, in each encoding."""

import bz2
import codecs
import gzip
import pickle
from compression import zstd
from pathlib import Path

import numpy as np
import pytest

import fisherkit as fk

UNKEYED = {
    "compute-eer": "{s} {l}",
    "label first": "{sign},{s}",
    "savetxt": "# label score\n{y:.18e} {s:.18e}",
    "WeSpeaker": "{e} {t} {s} {l}",
    "WeSpeaker AS-norm": "{e} {t} {s} {l} {q} {q} 0.25 {q}",
    "numeric IDs": "{ne} {nt} {s} {y}",
    "ASVspoof 2019 CM": "{t} {attack} {cm} {s}",
    "ASVspoof 2019 ASV": "{source} {sasv} {s}",
    "SASV": "{e} {t} {source} {sasv} {s}",
    "bob 4": "{e} {real} {t} {s}",
    "bob 5": "{e} model {real} {t} {s}",
    "bob CSV": "probe_template_id,probe_subject_id,bio_ref_subject_id,score\n{t},{real},{e},{s}",
    "bob PAD": "{e} {pad} {t} {s}",
    "bob PAD CSV": "claimed_id,test_label,is_bonafide,score\n{e},f{t},{b},{s}",
    "a binary condition": "same_gender,mine,label\n{yn},{s},{y}",
    "a threshold": "mine,thr,label\n{s},0.5,{y}",
    "3D-Speaker": "ref_file,com_file,sc,lab\n{pe},{pt},{s},{y}",
    "measures and flags": "duration,clean,score,is_target\n{q},{yn},{s},{b}",
    "a decision": "decision,mine,same\n{cm},{s},{y}",
    "a column named target": "mine,target\n{s},{y}",
    "pandas index": ",test,mine,y\n{line},{t},{s},{y}",
    "pandas, no names": ",0,1\n{line},{s},{y}",
    "R": '"test" "score" "label"\n"{line}" "a b{t}" {s} "{l}"',
    "tabs": "{e}\t{t}\t{s}\t{l}",
    "tabs, spaces in cells": "full name\tscore\tlabel\nAnn {t}\t{s}\t{l}",
    "tabs, empty cells": "id\tnote\tscore\tlabel\n{t}\t\t{s}\t{l}",
    "paste": "{y} {e} {t}\t{s}",
    "aligned": "  test   score    label\n {t:>6} \t{s:<9} {l}  ",
    "aligned by tabs": "{t}\t\t{s}\t{l}",
    "commas and spaces": "test , score , label\n{t} , {s} , {l}",
    "quoted": '"name","score","label"\n"Lee, {t}","{s}","{l}"',
    "trailing separator": "score,label\n{s},{y},",
    "semicolons": "test;score;label\n{t};{comma};{y}",
    "semicolons, no header": "{comma};{y}",
    "decimal commas and spaces": "{comma} {l}",
    "commas in IDs": "{e},{t} {t} {s} {l}",
    "title": "Results for 2026\n\nscore label\n{s} {l}",
    "title as wide": "Scores of today\ntest score label\n{t} {s} {l}",
    "title in a sheet": "Run 7,,\n,,\ntest,score,label\n{t},{s},{l}",
    "title, no header": "Development set scores\n{s} {l}",
    "IDs like comments": "#{t} {s} {l}",
    "a marked header": "#score label\n{s} {l}",
    "a comment as wide": "# cosine scores\n{s} {l}",
    "a comment with role names": "# scores and labels\n{line} {s} {y}",
    "a comment with score names": "# similarity score\n{s} {l}",
    "row numbers": "{line} {s} {l}",
    "pandas index, no header": "{line},{e},{t},{s},{y}",
    "comments": "# made by run 3\n# threshold 0.5\n{s} {l}",
}
KEYED = {
    "Kaldi": ("{e} {t} {s}", "{e} {t} {l}"),
    "VoxCeleb": ("{s} {pe} {pt}", "{y} {pe} {pt}"),
    "VoxCeleb key, Kaldi scores": ("{pe} {pt} {s}", "{y} {pe} {pt}"),
    "numeric IDs": ("{ne} {nt} {s}", "{y} {ne} {nt}"),
    "sides swapped": ("{t} {e} {s}", "{e} {t} {l}"),
    "sides swapped by name": ("Test,Enroll,score\n{pt},{pe},{s}", "enroll test y\n{pe} {pt} {y}"),
    "sides swapped, no names": ("{pt} {pe} {s}", "{pe} {pt} {l}"),
    "other names": ("ref_file,com_file,sc\n{pe},{pt},{s}", "enroll,test,lab\n{pe},{pt},{y}"),
    "NIST": (
        "modelid\tsegmentid\tside\tLLR\n{e}\t{t}\ta\t{s}",
        "modelid\tsegmentid\tside\ttargettype\tphone_num_match\tgender\tduration\n"
        "{e}\t{t}\ta\t{l}\t{yn}\t{g}\t{q}",
    ),
    "NIST 2010": ("core core {g} {e} {t} a t {s}", "{e} {t} a {l}"),
    "ASVspoof 5": ("filename\tcm-score\n{t}\t{s}", "filename\tcm-label\n{t}\t{cm}"),
    "ASVspoof 2019": ("{t} {s}", "{e} {t} - {attack} {cm}"),
    "ASVspoof 2019, four columns": ("{t} {attack} {cm} {s}", "{e} {t} - {attack} {cm}"),
    "ASVspoof 2021": ("{t} {s}", "{e} {t} alaw ita_tx {source} {cm} notrim eval"),
    "ASVspoof 2021 DF": ("{t} {s}", "{e} {t} mp3 vcc {source} {cm} notrim eval wav - - - -"),
    "ASVspoof 2021 PA": ("{t} {s}", "{e} {t} R3 M3 d4 r1 m1 s4 c4 {cm} notrim eval"),
    "ASVspoof 2021 ASV": ("{pe} {pt} {s}", "{pe} {pt} alaw ita_tx {source} {sasv} notrim eval"),
    "ASVspoof 5, track 2": (
        "spk\tfilename\tcm-score\tasv-score\tsasv-score\n{e}\t{t}\t{q}\t-\t{s}",
        "spk\tfilename\tcm-label\tasv-label\n{e}\t{t}\t{cm}\t{sasv}",
    ),
    "a condition that differs": ("{t} {source} {cm} {s}", "{e} {t} - {attack} {cm}"),
    "a named condition": ("file,attack,score\n{t},{source},{s}", "file,attack,y\n{t},{attack},{y}"),
    "fractional IDs": ("time,score\n{q},{s}", "time,label\n{q},{y}"),
    "fractional IDs, no header": ("{q} {s}", "{q} {l}"),
    "integer IDs in a key": ("{nt} {s}", "{nt} {l}"),
    "a keyword in an ID's name": ("prediction_id,score\n{t},{s}", "prediction_id,y\n{t},{y}"),
    "a label as a name": ("a,b,score\n{e},{t},{s}", "a,b,same\n{e},{t},{b}"),
    "SASV": ("{e} {t} {s}", "{e} {t} {source} {sasv}"),
    "pandas index in both": (",id,score\n{line},{t},{s}", ",id,label\n{line},{t},{y}"),
    "pandas index as the ID": (",score\n{nt},{s}", ",label\n{nt},{y}"),
    "a scored key": ("{e} {t} {s}", "{e} {t} {q} {l}"),
    "a comment with role names": ("# score file\n{nt} {s}", "{nt} {y}"),
    "a counter named id": ("id,a,b,score\n{line},{pe},{pt},{s}", "id,a,b,y\n{line},{pe},{pt},{y}"),
    "a counter as the ID": ("id,sex,score\n{n},{g},{s}", "id,sex,text,y\n{n},{g},{t},{y}"),
    "another system's output as the key": ("clip,prob\nu{t},{s}", "clip,prob,y\nu{t},{q},{y}"),
    "a rounded measurement": ("clip,size,sc\n{t},{q:.1f},{s}", "clip,size,y\n{t},{q},{y}"),
    "binary enrollment IDs": ("{bit} {t} {s}", "{bit} {t} {l}"),
    "a binary channel": ("m u{half} {bit} {s}", "m u{half} {bit} {l}"),
    "trailing flags": ("{e},{t},A,{s}", "{e},{t},A,{l},{yn},N"),
    "R row names": ('"score"\n"u{t}" {s}', '"label"\n"u{t}" {y}'),
    "spaces around IDs": ("{e} ; {t} ; {comma}", "{e}, {t},{l}"),
}
ENCODERS = {
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "CR": lambda text: text.replace(b"\n", b"\r"),
    "BOM": lambda text: codecs.BOM_UTF8 + text,
    "comments": lambda text: text.replace(b"\n", b"\n# m0 0007 0.5\n"),
    "UTF-16": lambda text: text.decode().encode("utf-16"),
    "gzip": gzip.compress,
    "capitals": bytes.upper,
    "blank lines": lambda text: b"\n" + text.replace(b"\n", b"\n\n \t\n"),
    "no last newline": bytes.rstrip,
    "minus signs": lambda text: text.replace(b"-", "\u2212".encode()),
}


@pytest.mark.parametrize("layout", UNKEYED.values(), ids=UNKEYED)
def test_layout_without_key(trials, layout):
    trials.assert_read(trials.write_file("scores", layout))


@pytest.mark.parametrize(("scores", "key"), KEYED.values(), ids=KEYED)
def test_layout_with_key(trials, scores, key):
    trials.assert_read(
        trials.write_file("scores", scores, shuffle=True), trials.write_file("key", key)
    )


@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
@pytest.mark.parametrize("layouts", ["Kaldi", "NIST", "other names"])
def test_encodings_and_line_endings(trials, layouts, encode):
    for name, layout in zip(("scores", "key"), KEYED[layouts], strict=True):
        path = Path(trials.write_file(name, layout, shuffle=name == "scores"))
        path.write_bytes(encode(path.read_bytes()))
    trials.assert_read("scores", "key")


@pytest.mark.parametrize(("name", "codec"), [("s.bz2", bz2), ("s.zst", zstd)])
def test_compression_by_suffix(trials, name, codec):
    Path(name).write_bytes(codec.compress(Path(trials.write_file("s", "{s} {l}")).read_bytes()))
    trials.assert_read(Path(name))


@pytest.mark.parametrize(
    ("scores", "key"),
    [("{s}", "{y}"), ("{comma}", "{y} {e} {t}"), ("{e} {t} {s}", "{l}"), (",0\n{line},{s}", "{b}")],
)
def test_join_by_line(trials, scores, key):
    trials.assert_read(trials.write_file("scores", scores), trials.write_file("key", key))


def test_integer_scores(trials):
    key = trials.write_file("key", "{y} {ne} {nt}")
    trials.assert_read(
        trials.write_file("scores", "{ne} {nt} {integer}", shuffle=True), key, scale=10_000
    )
    trials.assert_read(trials.write_file("scores", "{e} {t} {integer} {l}"), scale=10_000)
    trials.assert_read(
        trials.write_file("scores", "quality,mine,y\n{q},{integer},{y}"), scale=10_000
    )


def test_semicolons_with_three_decimals(trials):
    result = fk.read_scores(trials.write_file("scores", ["1.204;0", "2;1", "1.125;1"]))
    assert result.y_score.tolist() == [1.204, 2, 1.125]


def test_metadata_columns(trials):
    scores = trials.write_file("scores", "id,score,snr,codec\n{t},{s},{q},{g}", shuffle=True)
    result = trials.assert_read(scores, trials.write_file("key", "{e} {t} {l}"))
    for copy in (result, pickle.loads(pickle.dumps(result))):
        assert {name: column.tolist() for name, column in copy.columns.items()} == {
            name: trials.get_field(field)
            for name, field in {"1": "e", "2": "t", "3": "l", "snr": "q", "codec": "g"}.items()
        }
    assert result["2"][0] == "0007"


def test_ids_compare_as_text(trials):
    key = trials.write_file("key", ["42 target", "042 nontarget", "0042 nontarget"])
    result = fk.read_scores(trials.write_file("scores", ["0042 inf", "42 1.5", "042 -inf"]), key)
    assert result.y_score.tolist() == [1.5, -np.inf, np.inf]


@pytest.mark.parametrize("id_columns", [1, 2, 4])
def test_large_join(trials, rng, id_columns):
    """The files span several chunks, and the IDs differ only in their middle."""
    count = 30_000
    ids = [f"speaker{n:05}/recording/00001.wav" + f" c{n}" * (id_columns - 1) for n in range(count)]
    key = [f"{name} {int(n >= count - 3)}" for n, name in enumerate(ids)]
    scores = [f"{ids[n]} {n}.5" for n in rng.permutation(count)]
    scores[-5] = "  " + scores[-5].replace(" ", "\t")  # beyond the lines that determine the dialect
    result = fk.read_scores(trials.write_file("scores", scores), trials.write_file("key", key))
    np.testing.assert_array_equal(result.y_score, np.arange(count) + 0.5)
    assert np.flatnonzero(result.y_true).tolist() == [count - 3, count - 2, count - 1]
