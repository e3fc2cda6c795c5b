"""Tests `read_embeddings` and `read_kaldi_transform` on valid, malformed and mutated files."""

import gzip
import io
import os
import re
import struct
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fisherkit as fk
from kaldi_programs import format_text_archive, format_text_array, run_kaldi

IDS = ["ann-1", "0042", "zoë/3.wav"]
ROWS = np.array([[1, -2.5, 0.125], [3e-5, 0, 7], [-1, 1e10, 0.75]], np.float32)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def encode_array(array, form):
    """`form` is "F" or "D" for binary floats or doubles, or "T" for text."""
    array = np.asarray(array)
    if form == "T":
        return f" {format_text_array(array)}".encode()
    sizes = b"".join(struct.pack("<bi", 4, size) for size in array.shape)
    return (
        f"\0B{form}{'VM'[array.ndim - 1]} ".encode() + sizes + array.astype(form.lower()).tobytes()
    )


def encode_archive(forms="FFF", ids=IDS, rows=ROWS):
    entries = zip(ids, rows, forms, strict=True)
    return b"".join(f"{key} ".encode() + encode_array(row, form) for key, row, form in entries)


def encode_npz(save=np.savez, **arrays):
    save(stream := io.BytesIO(), **({"ids": IDS, "embeddings": ROWS} | arrays))
    return stream.getvalue()


def write_file(data, name="input"):
    Path(name).write_bytes(data)
    return name


@pytest.mark.usefixtures("kaldi")
@pytest.mark.parametrize("options", ["ark,scp", "ark,t,scp"])
def test_reads_files_written_by_kaldi(rng, options, threads):
    X = rng.normal(size=(2500, 5)).astype(np.float32)  # a.ark is mapped, and b.ark is read
    lines = format_text_archive(X).splitlines(keepends=True)
    for name, part in {"a": lines[:2400], "b": lines[2400:]}.items():
        run_kaldi("copy-vector", "ark:-", f"{options}:{name}.ark,{name}.scp", stdin="".join(part))
    order = rng.permutation(len(X))[:2200]
    script = np.array((Path("a.scp").read_text() + Path("b.scp").read_text()).splitlines())
    Path("all.scp").write_text("\n".join(script[order]))
    is_text = ",t," in options
    for path, indices in {"a.ark": np.arange(2400), Path("all.scp"): order}.items():
        ids, actual = fk.read_embeddings(path)
        assert_array_equal(ids, indices.astype(str))
        assert actual.dtype == (np.float64 if is_text else np.float32)
        assert_allclose(actual, X[indices], rtol=1e-6 if is_text else 0)


@pytest.mark.usefixtures("kaldi")
def test_reads_double_vector_and_row_matrices_written_by_kaldi():
    run_kaldi("ivector-mean", "--binary=true", "ark:-", "mean.vec", stdin=format_text_archive(ROWS))
    assert Path("mean.vec").read_bytes().startswith(b"\0BDV")
    mean = fk.read_embeddings(write_file(b"mean mean.vec"))[1]
    assert_allclose(mean[0], ROWS.mean(axis=0, dtype=float), rtol=1e-15)
    for options in ("ark", "ark,t"):
        run_kaldi("copy-matrix", "ark:-", f"{options}:m.ark", stdin=format_text_archive(ROWS))
        assert_allclose(fk.read_embeddings("m.ark")[1], ROWS, rtol=1e-7)


@pytest.mark.usefixtures("kaldi")
@pytest.mark.parametrize("is_binary", ["true", "false"])
@pytest.mark.parametrize(("column_count", "feature_count"), [(6, None), (6, 5), (5, 5)])
def test_transform_matches_kaldi(rng, is_binary, column_count, feature_count):
    X, matrix = rng.normal(size=(20, 5)), rng.normal(size=(3, column_count))
    run_kaldi("copy-matrix", f"--binary={is_binary}", "-", "mat", stdin=format_text_array(matrix))
    run_kaldi("transform-vec", "mat", "ark:-", "ark:out.ark", stdin=format_text_archive(X))
    actual = fk.read_kaldi_transform("mat", feature_count).apply(X)
    assert_allclose(actual, fk.read_embeddings("out.ark")[1], rtol=0, atol=1e-5)


TEXT = encode_archive("TTT").decode()
VALID_FILES = {
    "float": (encode_archive("FFF"), np.float32),
    "double": (encode_archive("DDD"), np.float64),
    "text": (TEXT.encode(), np.float64),
    "mixed": (encode_archive("FTD"), np.float64),
    "row matrices": (encode_archive("FDT", rows=ROWS[:, None]), np.float64),
    "gzip": (gzip.compress(encode_archive(), mtime=0), np.float32),
    "crlf": (TEXT.replace("\n", "\r\n").replace(" ", "\t").encode("utf-8-sig"), np.float64),
    "utf-16": (TEXT.encode("utf-16"), np.float64),
    "no padding": (TEXT.replace("[ ", "[").replace(" ]", "]").strip().encode(), np.float64),
    "npz": (encode_npz(), np.float32),
    "compressed npz": (encode_npz(np.savez_compressed, embeddings=ROWS.T.copy().T), np.float32),
    "npz of bytes": (encode_npz(ids=np.strings.encode(IDS)), np.float32),
}


@pytest.mark.parametrize("name", VALID_FILES)
def test_valid_file(name):
    data, dtype = VALID_FILES[name]
    ids, actual = fk.read_embeddings(write_file(data))
    assert ids.tolist() == IDS
    assert_array_equal(actual, ROWS.astype(dtype), strict=True)
    assert actual.flags.writeable
    np.savez("copy.npz", ids=ids, embeddings=actual)
    assert fk.read_embeddings("copy.npz")[0].tolist() == IDS


def test_script_paths_with_spaces_and_colons():
    name = write_file(encode_archive(), "my vectors" + ":1" * (os.name == "posix"))
    write_file(encode_array(ROWS[2], "T"), "single.vec")
    ids, actual = fk.read_embeddings(write_file(f"x\t{name}:6 \r\n\r\ny single.vec".encode()))
    assert ids.tolist() == ["x", "y"]
    assert_array_equal(actual, ROWS[[0, 2]])


@pytest.mark.parametrize("form", "FT")
def test_encoding(form):
    name = write_file(b"zo\xeb " + encode_array(ROWS[0], form))
    assert fk.read_embeddings(name, encoding="latin-1")[0].tolist() == ["zoë"]
    with pytest.raises(ValueError, match=r"input: .* encoding"):
        fk.read_embeddings(name)


MALFORMED_FILES = [
    (b" \n", "has no embeddings"),
    (encode_archive(ids="aaa"), "2 embeddings with a duplicated ID; the first is entry 2: 'a'"),
    (b"a [ 1 ]\nb [ 1 2 ]\nc [ 3 4 ]", "1 embedding of a dimension other than 2; the first is"),
    (b"a [ 1 2 ]\nb [ 1 nan ]\nc [ 1e999 2 ]", "2 embeddings with a non-finite"),
    (b"a [ 1 2,5 ]", "non-numeric value; the first is entry 1: 'a', in column 1"),
    (b"a [ ]", "1 embedding without values"),
    (b"a [ 1 2\nb [ 3 4 ]", "not stored as a Kaldi vector"),
    (b"a [\n 1 2\n 3 4 ]", "a matrix of several rows"),
    (b"a " + encode_array(ROWS, "F"), "a matrix of several rows"),
    (b"a \0BCM " + bytes(30), "compressed matrix"),
    (b"a \0B\x04\x01\0\0\0\x04\x07\0\0\0", "not stored as a Kaldi vector"),
    (b"a \0BFV \x04\xff\xff\xff\xff", "not stored as a Kaldi vector"),
    (encode_archive()[:-1], "truncated by the end of the archive; the first is entry 3: 'zoë"),
    (encode_archive() + b"\xff\xfe\0", "not stored as a Kaldi vector of floats or doubles"),
    (encode_array(ROWS[0], "F"), "one array without an ID"),
    (b"a x.ark:6\n\nb x.ark:7\nc x.ark:8", "2 embeddings not stored as a Kaldi vector"),
    (b"a x.ark:6\n\nb x.ark:999", "truncated by the end of the archive; the first is line 3"),
    (b"a x.ark:6\nb y.ark:6\nc y.ark:9", "2 embeddings in a file that does not exist"),
    (b"a x.ark:" + b"9" * 30, "does not exist"),
    (b"a x.ark:6\nb", "1 embedding without a path; the first is line 2: 'b'"),
    (encode_npz(ids=[1, 2, 1]), "duplicated ID; the first is entry 3: '1'"),
    (encode_npz(ids=[1.0, 2, 3]), "ids must be 3 strings or integers"),
    (encode_npz(ids=IDS[:2]), "ids must be 3 strings or integers"),
    (encode_npz(embeddings=ROWS[0]), "must be a non-empty real matrix"),
    (encode_npz(embeddings=ROWS + np.inf), "3 embeddings with a non-finite"),
    (encode_npz().replace(b"ids.npy", b"key.npy"), "but found 'key', 'embeddings'"),
    (encode_npz()[:-30], "truncated or corrupt"),
]


@pytest.mark.parametrize(("data", "message"), MALFORMED_FILES, ids=[x for _, x in MALFORMED_FILES])
def test_malformed_file(data, message):
    write_file(encode_archive(), "x.ark")
    with pytest.raises(ValueError, match=f"^input.*{re.escape(message)}"):
        fk.read_embeddings(write_file(data))


class DirectoryCreator:
    def __reduce__(self):
        return os.mkdir, ("executed",)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a mkdir executed |", "never executed"),
        (b"a | mkdir executed", "never executed"),
        (encode_npz(ids=np.array([DirectoryCreator()] * 3)), "never unpickled"),
    ],
    ids=["input pipe", "output pipe", "pickle"],
)
def test_nothing_is_executed(data, message):
    with pytest.raises(ValueError, match=message):
        fk.read_embeddings(write_file(data))
    assert not Path("executed").exists()


def test_size_in_header_is_not_allocated():
    with zipfile.ZipFile("large.npz", "w") as archive:
        for name in ("ids.npy", "embeddings.npy"):
            with archive.open(name, "w") as stream:
                header = {"descr": "<f4", "fortran_order": False, "shape": (10**4, 10**4)}
                np.lib.format.write_array_header_1_0(stream, header)
    size = struct.pack("<bi", 4, 2**31 - 1)
    write_file(b"a \0BDV " + size + bytes(8), "large.ark")
    write_file(b"\0BDM " + 2 * size + bytes(8), "large.mat")
    tracemalloc.start()
    try:
        for name in ("large.npz", "large.ark", "large.mat"):
            with pytest.raises(ValueError, match="truncated"):
                (fk.read_kaldi_transform if name == "large.mat" else fk.read_embeddings)(name)
        assert tracemalloc.get_traced_memory()[1] < 1e7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("form", "FDT")
def test_truncation_inside_an_entry_is_rejected(form):
    data = encode_archive(form * 3)
    prefixes = [encode_archive(form * n, IDS[:n], ROWS[:n]) for n in (1, 2, 3)]
    row_counts = {prefix.removesuffix(b"\n"): n for n, prefix in enumerate(prefixes, 1)}
    for length in range(len(data)):
        name = write_file(data[:length], "x.ark")
        if row_count := row_counts.get(data[:length].removesuffix(b"\n")):
            assert_array_equal(fk.read_embeddings(name)[1], ROWS[:row_count])
        else:
            with pytest.raises(ValueError, match=r"^x\.ark"):
                fk.read_embeddings(name)


def mutate_bytes(rng, data):
    tokens = [b"\0B", b"FV ", b"DM ", b"[", b"]", b" ", b"\n", b"\xff\xff\xff\x7f", b"9", b":", b""]
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        start, source = rng.integers(0, len(data) + 1, 2)
        choices = [tokens[rng.integers(len(tokens))], rng.bytes(1), data[source : source + 12]]
        insertion = choices[rng.integers(3)]
        removed_counts = [0, len(insertion), len(insertion), len(insertion), 3, len(data)]
        data[start : start + removed_counts[rng.integers(6)]] = insertion
    return bytes(data)


def parse_archive(data):
    """A reference parser, for the archives that the reader accepts."""
    ids, rows = [], []
    while data := data.lstrip():
        key, data = re.split(rb"\s", data, maxsplit=1)
        ids.append(key.decode())
        if data.startswith(b"\0B"):
            start = 15 if data[3:4] == b"M" else 10
            size = int.from_bytes(data[start - 4 : start], "little")
            row = np.frombuffer(data, data[2:3].lower().decode(), size, start)
            data = data[start + row.nbytes :]
        else:
            text, data = data.lstrip().removeprefix(b"[").split(b"]", 1)
            row = list(map(float, text.split()))
        rows.append(row)
    return ids, np.array(rows)


@pytest.mark.parametrize("forms", ["FFF", "TDT"])
def test_mutated_archive_is_rejected_or_matches_reference(rng, forms):
    seeds = [encode_archive(forms), encode_archive(forms, rows=ROWS[:, None])]
    accepted_count = 0
    for iteration in range(1000):
        data = mutate_bytes(rng, seeds[iteration % 2])
        try:
            ids, actual = fk.read_embeddings(write_file(data, "x.ark"))
        except ValueError as error:
            message = str(error)
        else:
            accepted_count += 1
            expected_ids, expected = parse_archive(data)
            assert ids.tolist() == expected_ids
            assert_array_equal(actual, expected)
            continue
        assert message.startswith("x.ark")
    assert 30 < accepted_count < 700


def test_mutated_files_raise_only_value_errors(rng):
    write_file(encode_archive("FTD"), "x.ark")
    offsets = [match.start() for match in re.finditer(rb"\0B| \[", encode_archive("FTD"))]
    seeds = [
        (fk.read_embeddings, "".join(f"u{n} x.ark:{n}\n" for n in offsets).encode()),
        (fk.read_embeddings, encode_npz()),
        (fk.read_embeddings, encode_npz(np.savez_compressed)),
        (fk.read_kaldi_transform, encode_array(ROWS, "F")),
        (fk.read_kaldi_transform, encode_array(ROWS, "T")),
    ]
    for read_file, seed in seeds:
        read_file(write_file(seed))
        for _ in range(200):
            try:
                result = read_file(write_file(mutate_bytes(rng, seed)))
            except ValueError as error:
                message = str(error)
            else:
                assert np.isfinite(result[1]).all()
                continue
            assert "input" in message


@pytest.mark.parametrize("form", "FDT")
def test_transform_formats_and_truncation(form):
    data = encode_array(ROWS, form)
    Z, M = fk.read_kaldi_transform(write_file(data))
    assert_array_equal(np.c_[Z, -M], ROWS)
    for length in range(len(data.removesuffix(b"\n"))):
        with pytest.raises(ValueError, match="'input' is not a Kaldi matrix"):
            fk.read_kaldi_transform(write_file(data[:length]))


@pytest.mark.parametrize(
    ("data", "feature_count", "message"),
    [
        (b"[ 1 2 3 ]", 1, "has 3 columns, but embeddings of 1 features"),
        (b"[ 1 2 3 ]", 4, "has 3 columns, but embeddings of 4 features"),
        (b"[ 1\n 2 ]", None, "pass feature_count=1"),
        (b"[ 1 2\n 3 ]", None, "row 1 has 1 values, but row 0 has 2"),
        (b"[ 1 2\n 3 inf ]", None, "inf at row 1, column 1"),
        (b"[ ]", None, "no values"),
        (b"\0BFV \x04\0\0\0\0", None, "the type is b'FV '"),
        (encode_array(ROWS, "F") * 2, None, "more data after"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_transform(data, feature_count, message):
    with pytest.raises(ValueError, match=message):
        fk.read_kaldi_transform(write_file(data), feature_count)
