import json
from collections import Counter

import numpy as np
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from layouts import records, write_parquet, write_rows
from samples import extract, tones, write_corpus
from tolmach.corpus.extend import extend, write_table
from tolmach.corpus.layouts import find, read_corpus, read_draft
from tolmach.corpus.splitter import DEV, NONE, TEST, TRAIN, assign
from tolmach.corpus.survey import survey


def resplit(corpus, path):
    draft = read_draft(find(corpus), 0.05)
    write_table(path, extend(draft, survey(draft.utterances)["problem"]))
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def in_two_splits(rows, name):
    return [
        key for key, count in Counter(key for key, _ in {(r[name], r["split"][:3]) for r in rows}).items() if count > 1
    ]


@settings(max_examples=200)
@given(
    st.lists(st.tuples(*(st.integers(0, n) for n in (12, 25, 1)), st.sampled_from([NONE] * 9 + [0, 1, 2])), min_size=1)
)
def test_no_speaker_or_sentence_is_in_two_splits_and_dev_and_test_stay(clips):
    speaker, sentence, language, before = np.array(clips).T
    after, held = assign(speaker, sentence, language, before), before > TRAIN
    assert (after[held] == before[held]).all()
    for nodes in (speaker, sentence):
        for clip in np.flatnonzero(~held & (after != NONE)):  # what was given may overlap; nothing else may
            assert set(after[nodes == nodes[clip]]) <= {after[clip], NONE}
    for clip in np.flatnonzero(after == NONE):  # a clip is lost only if no split could take it
        assert len(set(after[(speaker == speaker[clip]) | (sentence == sentence[clip])]) - {NONE}) > 1


def test_speakers_who_all_read_the_same_sentences_still_get_three_splits():
    speaker, sentence = np.divmod(np.arange(1000), 100)
    found = Counter(assign(speaker, sentence, 0 * speaker, 0 * speaker + NONE).tolist())
    assert (found[TRAIN], found[DEV], found[TEST]) == (8 * 90, 5, 5)


def test_real_chinese_uses_as_many_clips_as_covosts_own_extended_splits(shared, tmp_path):
    rows = resplit(shared / "data/tsv/zh-CN", tmp_path / "splits.jsonl")
    lines = (shared / "data/covost/zh-CN/covost_v2.zh-CN_en.tsv").read_text("utf-8").split("\n")
    theirs = {line.split("\t")[0] for line in lines}
    validated = (shared / "data/tsv/zh-CN/validated.tsv").read_text("utf-8").split("\n")[1:-1]
    assert len(rows) >= sum(line.split("\t")[1] in theirs for line in validated) == 6234
    assert not in_two_splits(rows, "speaker")
    assert not in_two_splits(rows, "transcript")
    assert min(Counter(row["split"] for row in rows)[split] for split in ("dev", "test")) > 300


def test_the_real_slice_keeps_its_three_splits(shared, tmp_path):
    before = records(read_corpus(shared / "data/covost/zh-CN"))
    rows = resplit(shared / "data/covost/zh-CN", tmp_path / "splits.jsonl")
    after = records(read_corpus(tmp_path / "splits.jsonl"))
    assert [[(r["file"], r["translation"], r["split"]) for r in some] for some in (after, before)] == [
        [(r["file"], r["translation"], r["split"]) for r in before]
    ] * 2
    assert not in_two_splits(rows, "speaker")


def test_another_recording_of_a_sentence_gets_its_translations(tmp_path):
    clips = {"0": ("a", "Oui."), "1": ("b", "Non."), "2": ("c", "oui"), "3": ("c", "Non."), "4": ("c", "Bof.")}
    write_rows(tmp_path / "validated.tsv", [{"path": p, "client_id": s, "sentence": t} for p, (s, t) in clips.items()])
    rows = [
        {"path": "0", "translation": "Yes.", "split": "train"},
        {"path": "1", "translation": "No.", "split": "test"},
    ]
    write_rows(tmp_path / "covost_v2.fr_en.tsv", rows)
    found = [
        (row["audio"][-5], row.get("translation"), row["split"]) for row in resplit(tmp_path, tmp_path / "s.jsonl")
    ]
    assert found == [("0", "Yes.", "train"), ("1", "No.", "test"), ("2", "Yes.", "train"), ("4", None, "train")]


def test_the_written_table_reaches_clips_inside_parquet(tmp_path):
    hub = write_parquet(tmp_path / "hub", read_corpus(write_corpus(tmp_path / "corpus", train=3, held_out=1)))
    resplit(hub, tmp_path / "splits.jsonl")
    (_, before), (_, after) = (extract(path, tmp_path / "cache") for path in (hub, tmp_path / "splits.jsonl"))
    assert after.table["digest"].to_pylist() == before.table["digest"].to_pylist()


def test_a_table_that_is_all_for_training_gets_dev_and_test_of_usable_rows_alone(tmp_path):
    (tmp_path / "0.wav").write_bytes(b"junk")
    for number in range(1, 40):
        soundfile.write(tmp_path / f"{number}.wav", tones([0]), 16_000)
    rows = [{"audio": f"{n}.wav", "transcript": f"s{n}", "translation": f"t{n}", "speaker": n // 2} for n in range(40)]
    found = resplit(write_rows(tmp_path / "fr_en.train.csv", rows), tmp_path / "splits.jsonl")
    assert (len(found), {row["split"] for row in found}) == (39, {"train", "dev", "test"})
    untranslated = [row | {"translation": row["translation"] * (row["speaker"] < 4)} for row in rows]
    manifest = read_corpus(write_rows(tmp_path / "fr_en.csv", untranslated))
    assert {(row["split"], bool(row["translation"])) for row in records(manifest)} == {
        (s, True) for s in ("train", "dev", "test")
    }
    assert (len(manifest.utterances), manifest.left_out["reason"].to_pylist()) == (40, ["text is empty"] * 32)
