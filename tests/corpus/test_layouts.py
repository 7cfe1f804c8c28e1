import io
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
import torch
from torchaudio.compliance import kaldi

from layouts import own_rows, records, write_fairseq, write_parquet, write_rows
from samples import extract, write_corpus
from tolmach import InputError
from tolmach.corpus.layouts import read_corpus
from tolmach.corpus.losses import check_audio
from tolmach.corpus.selection import select_speech
from tolmach.tasks import Task

WRITERS = {
    "parquet": write_parquet,
    "fairseq": write_fairseq,
    **{
        kind: lambda root, manifest, kind=kind: write_rows(root / f"mine.{kind}", own_rows(manifest))
        for kind in ("tsv", "csv", "jsonl")
    },
}


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "corpus", train=8, held_out=2)


def content(path, cache):
    """All that training and scoring see, whatever the order of the rows."""
    manifest, clips = extract(path, cache)
    sounds = [features.tobytes() for features in clips.read(np.arange(len(manifest.utterances)))]
    names = ("language", "text", "speaker", "target", "translation", "split")
    rows = zip(records(manifest), manifest.translations["utterance"].to_pylist(), strict=True)
    return len(sounds), sorted((*(row[name] for name in names), sounds[number]) for row, number in rows)


@pytest.mark.parametrize("layout", WRITERS)
def test_every_layout_gives_the_same_manifest_and_stores_a_clip_once(corpus, tmp_path, layout):
    other = WRITERS[layout](tmp_path / "other", read_corpus(corpus))
    count, rows = content(other, tmp_path / "cache")
    assert (count, len(rows)) == (24, 36)
    assert rows == content(corpus, tmp_path / "cache")[1]
    assert not len(read_corpus(other).left_out)


@pytest.mark.slow
def test_real_clips_give_the_same_manifest_in_every_layout(shared, tmp_path):
    real = shared / "data/covost/zh-CN"
    manifest, expected = read_corpus(real), content(real, tmp_path / "cache")
    for layout in ("parquet", "fairseq", "tsv"):
        assert content(WRITERS[layout](tmp_path / layout, manifest), tmp_path / "cache") == expected


def test_common_voice_alone_gives_features_in_all_22_languages(shared, tmp_path):
    manifest, clips = extract(shared / "data/common-voice", tmp_path)
    assert [len(manifest.tasks("asr", split)) for split in ("train", "dev", "test")] == [22] * 3
    assert (len(manifest.utterances), manifest.tasks("st")) == (22 * 15, [])
    assert clips.table["problem"].null_count == 22 * 15
    assert all(len(clip) > 50 and np.isfinite(clip).all() for clip in clips.read(np.arange(22 * 15)))


def test_common_voices_own_dev_and_test_stay_and_other_clips_join_without_a_leak(tmp_path):
    said = {"a": "AB", "b": "CD", "c": "EF", "d": "GA", "e": "HI"}
    rows = {s + t: {"client_id": s, "path": s + t, "sentence": t, "locale": "sv"} for s in said for t in said[s]}
    for name, clips in {"validated": rows, "test": ["aA"], "dev": ["bC"], "train": ["cE"]}.items():
        write_rows(tmp_path / f"{name}.tsv", [rows[clip] for clip in clips])
    manifest = read_corpus(tmp_path)
    found = {Path(row["clip"]).stem: row["split"] for row in manifest.utterances.to_pylist()}
    assert found == {"aA": "test", "bC": "dev"} | dict.fromkeys(["cE", "cF", "dG", "eH", "eI"], "train")
    assert sorted(Path(clip).stem for clip in manifest.left_out["clip"].to_pylist()) == ["aB", "bD", "dA"]
    assert manifest.tasks("asr") == [Task("asr", "sv-SE", "sv-SE")]


def test_fairseqs_own_features_are_normalised_and_make_a_model_of_each_clips_own_rate(corpus, tmp_path):
    def filter_banks(file):
        wave, rate = soundfile.read(file, dtype="float32")
        values = kaldi.fbank(torch.from_numpy(wave)[None] * 2**15, num_mel_bins=80, sample_frequency=rate)
        np.save(saved := io.BytesIO(), values.numpy())
        return saved.getvalue()

    original, heard = extract(corpus / "fr", tmp_path / "cache")
    manifest, clips = extract(write_fairseq(tmp_path / "f", original, filter_banks, ["st"]), tmp_path / "cache")
    assert (original.sample_rate, manifest.sample_rate) == (16_000, None)
    assert (manifest.tasks("st"), manifest.tasks("asr"), manifest.tasks("mt")) == ([Task("st", "fr", "en")], [], [])
    np.testing.assert_allclose(clips.read([0])[0], heard.read([0])[0], atol=0.01)


def test_a_manifest_that_fairseq_itself_read_gives_its_frames(reference, tmp_path):
    manifest, clips = extract(reference / "dev.tsv", tmp_path)
    lines = [line.split("\t") for line in (reference / "dev.tsv").read_text("utf-8").splitlines()[1:]]
    rows = zip(records(manifest), manifest.translations["utterance"].to_pylist(), strict=True)
    found = [(row["translation"], row["split"], clips.table["frames"][number].as_py()) for row, number in rows]
    assert found == [(line[3], "dev", int(line[2])) for line in lines]


def test_corpora_given_together_share_clips_spellings_and_held_out_audio(corpus, tmp_path):
    shutil.copy(corpus / "fr/clips/11.wav", tmp_path / "copy.wav")
    rows = [("copy.wav", "fr", "en"), (corpus / "en/clips/0.wav", "EN", "zh"), (corpus / "en/clips/11.wav", "en", "fi")]
    rows = [{"audio": a, "language": s, "target": t, "translation": "new", "split": "train"} for a, s, t in rows]
    manifest, clips = extract([corpus, write_rows(tmp_path / "more.csv", rows)], tmp_path / "cache")
    assert len(manifest.utterances) == 25
    assert [task.languages for task in manifest.tasks("st")] == ["en-de", "en-zh-CN", "fr-en"]
    chosen = select_speech(manifest, clips.table, manifest.tasks("st"), "train", False)
    assert len(chosen.rows) == 3 * 8 + 1
    left_out = [*manifest.left_out.to_pylist(), *chosen.left_out.to_pylist()]
    assert [(row["reason"], row["table"], row["line"]) for row in left_out] == [
        ("clip is also in a dev or test set", str(tmp_path / "more.csv"), 4),
        ("the same audio is in a dev or test set", str(tmp_path / "more.csv"), 2),
    ]


def test_every_bad_row_is_listed_with_its_line_and_evaluation_keeps_all(corpus, tmp_path):
    whole = (corpus / "fr/clips/0.wav").read_bytes()
    for name, data in {"empty": b"", "cut": whole[:9000], "junk": b"junk" * 99, "twin": whole}.items():
        (corpus / f"{name}.wav").write_bytes(data)
    soundfile.write(corpus / "long.wav", np.zeros(31 * 8000), 8000)
    faults = [
        ("fr/clips/0.wav", "good", None),
        ("fr/clips/0.wav", "another translation", None),
        ("fr/clips/0.wav", "good", "duplicate of an earlier row"),
        ("twin.wav", "good", "duplicate of an earlier row"),
        ("empty.wav", "x", "audio is empty"),
        ("cut.wav", "x", "audio is truncated"),
        ("junk.wav", "x", "audio cannot be decoded as WAV, FLAC, MP3 or OGG"),
        ("gone.wav", "x", "audio file is missing"),
        ("", "x", "audio file is missing"),
        ("long.wav", "x", "clip is over 3000 frames"),
        ("fr/clips/1.wav", "", "text is empty"),
        ("fr/clips/2.wav", "[TO REMOVE] x", "text is marked for removal"),
        ("fr/clips/3.wav", "x" * 513, "text is over 512 characters"),
    ]
    for split in ("train", "test"):
        rows = [{"audio": audio, "translation": text, "split": split} for audio, text, _ in faults]
        manifest, clips = extract(write_rows(corpus / "fr_en.csv", rows), tmp_path / "cache")
        if split == "test":
            assert len(manifest.rows(manifest.tasks("st", split), split)) == len(faults)
            continue
        chosen = select_speech(manifest, clips.table, manifest.tasks("st"), split, False)
        left_out = {row["line"]: row["reason"] for t in (manifest.left_out, chosen.left_out) for row in t.to_pylist()}
        assert left_out == {line: reason for line, (*_, reason) in enumerate(faults, 2) if reason}
        assert len(chosen.rows) == 2


@pytest.mark.parametrize(("lost", "stops"), [(5, False), (6, True), (85, True), (95, False)])
def test_a_join_that_loses_over_a_twentieth_stops_unless_the_clips_are_an_excerpt(tmp_path, lost, stops):
    rows = [{"path": f"{number}.mp3", "translation": "x", "split": "train"} for number in range(100)]
    write_rows(tmp_path / "covost_v2.fr_en.tsv", rows)
    write_rows(tmp_path / "validated.tsv", [{"path": row["path"], "sentence": "y"} for row in rows[lost:]])
    if stops:
        with pytest.raises(InputError, match=f"{lost} of the 100 clips .* another Common Voice release"):
            read_corpus(tmp_path)
    assert Counter(read_corpus(tmp_path, max_loss=1 if stops else 0.05).left_out["reason"].to_pylist()) == {
        "clip is not in validated.tsv": lost
    }


def test_a_few_missing_clips_pass_and_many_stop_the_job(corpus, tmp_path):
    for number in range(3):
        manifest, clips = extract(corpus, tmp_path / "cache")
        check_audio(manifest.utterances, clips.table, 0.05)
        (corpus / f"fr/clips/{number}.wav").unlink()
    manifest, clips = extract(corpus, tmp_path / "cache")
    with pytest.raises(InputError, match=r"3 of the 12 clips of fr/validated.tsv are missing, such as .* line 2"):
        check_audio(manifest.utterances, clips.table, 0.05)


def test_a_parquet_file_that_was_cut_short_is_named(corpus, tmp_path):
    root = write_parquet(tmp_path / "hub", read_corpus(corpus))
    (path,) = root.glob("fr_en/test*")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=f"{path.name} cannot be read as Parquet"):
        read_corpus(root)


def test_parquet_rows_that_look_alike_are_clips_of_their_own_and_each_is_stored_once(tmp_path):
    for target in ("de", "fr"):
        (tmp_path / f"en_{target}").mkdir()
        for split in ("train", "test"):
            rows = [
                {"audio": {"bytes": b"%d" % n}, "sentence": "same", "translation": "x", "file": f"{n}/a.wav"}
                for n in range(3)
            ]
            pq.write_table(pa.Table.from_pylist(rows), tmp_path / f"en_{target}/{split}-0.parquet")
    manifest = read_corpus(tmp_path)
    assert (len(manifest.utterances), len(manifest.translations), len(manifest.left_out)) == (6, 12, 0)
    assert all(row["file"].endswith(f"en_de/{row['split']}-0.parquet") for row in records(manifest))
