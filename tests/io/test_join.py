"""The choice of join columns, where several choices match every trial."""

import pytest

import fisherkit as fk

ALL_PAIRS = [(a, b) for a in range(4) for b in range(4)]
PAIR_SCORES = [float(f"{a}.{b}") for a, b in ALL_PAIRS]


def write_all_pairs(trials, header, key_header):
    """Write an all-against-all list whose score file has the test ID first."""
    scores = [header, *(f"u{b} u{a} {a}.{b}" for a, b in ALL_PAIRS)]
    key = [key_header, *(f"u{a} u{b} {int(a < b)}" for a, b in ALL_PAIRS)]
    return trials.write_file("s", scores), trials.write_file("k", key)


@pytest.mark.parametrize("key_header", ["enroll test y", "gallery other y", "a probeImage y", ""])
@pytest.mark.parametrize("names", ["probe_id ref_id", "test_utt enrol_utt", "x gallery_image"])
def test_sides_by_name(trials, names, key_header):
    paths = write_all_pairs(trials, f"{names} score", key_header)
    assert fk.read_scores(*paths).y_score.tolist() == PAIR_SCORES


def test_sides_by_position(trials):
    result = fk.read_scores(*write_all_pairs(trials, "", ""))
    assert result.y_score.tolist() == [float(f"{b}.{a}") for a, b in ALL_PAIRS]


def test_unknown_sides(trials):
    paths = write_all_pairs(trials, "second first score", "enroll test label")
    with pytest.raises(ValueError, match=r"but also on.*--id"):
        fk.read_scores(*paths)
    result = fk.read_scores(*paths, id_columns=["first=enroll", "second=test"])
    assert result.y_score.tolist() == PAIR_SCORES


@pytest.mark.parametrize(
    ("scores", "key", "message", "id_column"),
    [
        ("rank,item,score\n{line},{n},{s}", "id,y\n{n},{y}", "but also on.*--id", "item=id"),
        ("rank,t,score\n{line},{t},{s}", "rank,t,y\n{n},{t}x,{y}", "unknown.*--id", None),
        ("X,path,score\n{line},{t}.wav,{s}", "X,utt,y\n{n},{t},{y}", "shares no column", None),
        ("id,clip,score\n{nt},{line}x,{s}", "id,clip,y\n{nt},{n}x,{y}", "unknown.*--id", "id"),
        ("clip,room,score\n{t},{e},{s}", "clip,room,lab\n{t},{g},{y}", "'room'; --id", "clip"),
    ],
)
def test_conflicting_ids(trials, scores, key, message, id_column):
    paths = trials.write_file("s", scores, shuffle=True), trials.write_file("k", key)
    with pytest.raises(ValueError, match=message):
        fk.read_scores(*paths)
    if id_column:
        trials.assert_read(*paths, id_columns=id_column)


def test_two_matching_key_columns(trials):
    scores = trials.write_file("s", "sample,score\n{n},{s}")
    key = trials.write_file("k", "order,item,y\n{line},{n},{y}", shuffle=True)
    with pytest.raises(ValueError, match=r"'sample' = 'order', but also on.*'item'"):
        fk.read_scores(scores, key)


def test_default_frame_index(trials):
    scores = trials.write_file("s", ",score\n{n},{s}")
    trials.assert_read(scores, trials.write_file("k", "id,y\n{n},{y}"))
    key = trials.write_file("k", "id,y\n{n},{y}", shuffle=True)
    with pytest.raises(ValueError, match="IDs or row numbers: use --id 1=id"):
        fk.read_scores(scores, key)
    result = fk.read_scores(scores, key, id_columns="1=id")
    assert result.y_score.tolist() == trials.y_score[result["id"].astype(int)].tolist()
