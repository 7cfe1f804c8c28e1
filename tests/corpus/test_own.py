import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from layouts import records, write_rows
from samples import extract, tones
from tolmach import InputError, audio
from tolmach.corpus.layouts import read_corpus

ROW = {"audio": "a.wav", "transcript": "un", "translation": "one", "source_language": "fr", "target_language": "en"}
ROW |= {"split": "train"}
TEXT = st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1).filter(lambda t: t == t.strip(" "))


@given(st.lists(TEXT, min_size=1, max_size=4, unique=True), st.sampled_from(["csv", "jsonl"]))
def test_text_comes_back_unchanged(tmp_path_factory, texts, suffix):
    rows = [ROW | {"audio": f"{number}.wav", "transcript": t, "translation": t} for number, t in enumerate(texts)]
    found = records(read_corpus(write_rows(tmp_path_factory.getbasetemp() / f"own.{suffix}", rows)))
    assert [(row["text"], row["translation"]) for row in found] == [(text, text) for text in texts]


@pytest.mark.parametrize("code", ["zh", "zh_CN", "ZH-cn"])
def test_names_of_columns_splits_and_languages_may_be_spelt_as_people_do(tmp_path, code):
    row = {"Audio File": "clips\\a.wav", "Text": "un", "tgt_text": "一", "Source-Language": "YO", "targetLang": code}
    (found,) = records(read_corpus(write_rows(tmp_path / "own.csv", [row | {"Set": "Validation"}])))
    names = ("file", "text", "translation", "language", "target", "split")
    assert [found[name] for name in names] == [str(tmp_path / "clips/a.wav"), "un", "一", "yo", "zh-CN", "dev"]


def test_files_names_give_their_splits_and_languages(tmp_path):
    for number, name in enumerate(["fr_en.train.tsv", "dev_st_fr_en.jsonl", "test-fr_en.csv"]):
        write_rows(tmp_path / name, [{"audio": f"{number}.wav", "translation": "one"}])
    found = [(row["clip"], row["language"], row["target"], row["split"]) for row in records(read_corpus(tmp_path))]
    assert found == [("0.wav", "fr", "en", "train"), ("1.wav", "fr", "en", "dev"), ("2.wav", "fr", "en", "test")]


def test_a_table_without_splits_is_split_by_speaker_whatever_its_order(tmp_path):
    rows = [
        ROW
        | {
            "audio": f"{n}.wav",
            "transcript": f"s{n % 150}",
            "translation": f"t{n % 150}",
            "speaker": n // 5,
            "split": "",
        }
        for n in range(200)
    ]
    found = [records(read_corpus(write_rows(tmp_path / "own.csv", some))) for some in (rows, rows[::-1])]
    assert {(row["clip"], row["split"]) for row in found[0]} == {(row["clip"], row["split"]) for row in found[1]}
    for name in ("speaker", "text"):
        groups = [{row[name] for row in found[0] if row["split"] == split} for split in ("train", "dev", "test")]
        assert all(groups)
        assert sum(map(len, groups)) == len(set.union(*groups))


@pytest.mark.parametrize("times", [("130.2", "130.6"), ("130,2", "130,60"), ("2:10.2", "0:02:10,600")])
def test_a_stretch_of_a_long_recording_gives_the_features_of_its_samples(tmp_path, times):
    wave = np.concatenate([np.zeros(130 * 16_000), tones([0, 1, 2, 3])])
    soundfile.write(tmp_path / "a.flac", wave, 16_000)
    spans = [times, ("130.6", ""), ("130.6", "131"), ("3", "2"), ("0", "121"), ("200", "201")]
    rows = [ROW | {"audio": "a.flac", "start": start, "end": end} for start, end in spans]
    _, clips = extract(write_rows(tmp_path / "own.csv", rows), tmp_path / "cache")
    samples = soundfile.read(tmp_path / "a.flac", start=130 * 16_000, dtype="float32")[0]
    for found, piece in zip(clips.read([0, 1]), (samples[3200:9600], samples[9600:]), strict=True):
        np.testing.assert_allclose(found, audio.features(piece, 16_000), atol=0.01)
    problems = ["audio is truncated", "audio is empty", "audio is longer than 120 seconds", "audio is truncated"]
    assert clips.table["problem"].to_pylist()[2:] == problems


@pytest.mark.parametrize("suffix", ["tsv", "jsonl"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"audio": "clips/../../x.wav"}, "leads outside its corpus"),
        ({"audio": "..\\x.wav"}, "leads outside its corpus"),
        ({"audio": "ftp://host/x.wav"}, "leads outside its corpus"),
        ({"source_language": "French"}, "'French' is no language code"),
        ({"source_language": ""}, "the speech has no language"),
        ({"target_language": ""}, "the translation has no language"),
        ({"split": ""}, "split is not one of"),
        ({"start": ""}, "an end but no start"),
        ({"start": "soon"}, "start is 'soon'"),
        ({"start": "1,250"}, "could be decimals or thousands"),
        ({"translation": "x" * 10_001}, "translation is longer than 10,000"),
    ],
)
def test_a_bad_cell_is_refused_with_its_file_and_line(tmp_path, suffix, change, message):
    row = ROW | {"start": "1,200.5", "end": "1.201,5"}
    with pytest.raises(InputError, match=rf"own\.{suffix}, line {3 if suffix == 'tsv' else 2}: .*{message}"):
        read_corpus(write_rows(tmp_path / f"own.{suffix}", [row, row | change]))


@pytest.mark.parametrize(
    "line",
    ["[1]", '{"audio": "a",', '{"audio": {"path": "a"}}', '{"audio": "\\ud800"}', pytest.param("x" * 2**21, id="long")],
)
def test_a_line_that_is_no_json_object_is_refused(tmp_path, line):
    (tmp_path / "own.jsonl").write_text("\n" + line + "\n")
    with pytest.raises(InputError, match=r"own\.jsonl, line 2: "):
        read_corpus(tmp_path)


def test_a_second_transcript_of_a_clip_is_left_out_and_many_stop_the_job(tmp_path):
    rows = [ROW | {"transcript": text, "translation": text} for text in ("un", "Un!", "deux", "trois", "quatre")]
    manifest = read_corpus(write_rows(tmp_path / "own.csv", rows[:3]))
    assert (manifest.translations["text"].to_pylist(), manifest.left_out["line"].to_pylist()) == (["un", "Un!"], [4])
    with pytest.raises(InputError, match=r"line 4: a\.wav has another transcript .* `start` and `end`"):
        read_corpus(write_rows(tmp_path / "own.csv", rows))
    with pytest.raises(InputError, match="in seconds"):
        read_corpus(write_rows(tmp_path / "own.csv", [ROW | {"Start (ms)": 100}]))


def test_a_stretch_that_overlaps_a_test_clip_is_not_trained_on(tmp_path):
    spans = [(10, 14, "test"), (10.001, 14, "train"), (13.9, 18, "train"), ("", "", "train")]
    manifest = read_corpus(
        write_rows(tmp_path / "own.csv", [ROW | {"start": a, "end": b, "split": s} for a, b, s in spans])
    )
    assert manifest.left_out["line"].to_pylist() == [3, 5]


@pytest.mark.parametrize("name", ["", "folder", "x" * 300], ids=["empty", "folder", "long"])
def test_a_stretch_of_no_file_is_a_faulty_row_like_any_other(tmp_path, name):
    (tmp_path / "folder").mkdir()
    _, clips = extract(
        write_rows(tmp_path / "own.csv", [ROW | {"audio": name, "start": 0, "end": 1}]), tmp_path / "cache"
    )
    assert clips.table["problem"].to_pylist() == [
        "audio is not a plain file" if name == "folder" else "audio file is missing"
    ]


@pytest.mark.parametrize(
    ("name", "row", "tasks"),
    [
        ("en-us/a.csv", {"text": "x", "language": "en"}, ["asr:en"]),
        ("my_out/a.csv", {"text": "x", "language": "fr", "translation": "", "target_language": ""}, ["asr:fr"]),
        ("fr_en.csv", {"translation": "x", "source": "ted"}, ["st:fr-en"]),
        ("en-de/a.csv", {"translation": "x"}, ["st:en-de"]),
        ("a.csv", {"translation": "x", "source": "de", "target": "fr"}, ["st:de-fr"]),
    ],
)
def test_no_language_is_made_up_from_a_name(tmp_path, name, row, tasks):
    manifest = read_corpus(write_rows(tmp_path / name, [{"audio": "a.wav", "split": "train"} | row]))
    assert [str(task) for kind in ("asr", "st") for task in manifest.tasks(kind)] == tasks


def test_a_table_of_text_may_have_a_column_named_file(tmp_path):
    assert not read_corpus(
        write_rows(tmp_path / "fr_en.tsv", [{"sentence": "a", "translation": "b", "file": "x.txt"}])
    ).speech
