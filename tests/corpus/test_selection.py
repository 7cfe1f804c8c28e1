import numpy as np
import soundfile

from samples import extract, tones, write_corpus
from tolmach.corpus.selection import select_speech
from tolmach.tasks import Task

FR_EN = [Task("st", "fr", "en")]


def test_training_leaves_out_what_it_cannot_use_and_says_why(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", train=10) / "fr"
    (corpus / "clips/0.wav").unlink()
    (corpus / "clips/1.wav").write_bytes(b"not audio")
    soundfile.write(corpus / "clips/2.wav", np.zeros(0), 16_000)
    soundfile.write(corpus / "clips/3.wav", np.zeros(400 + 160 * 3000), 16_000)
    soundfile.write(corpus / "clips/9.wav", np.zeros(400 + 160 * 2999), 16_000)
    texts = ["a", "b", "c", "d", "\u200b", "Hello [TO REMOVE]", "[removed]", "x" * 513, "x" * 512, "fine"]
    rows = "".join(f"{number}.wav\t{text}\ttrain\n" for number, text in enumerate(texts))
    (corpus / "covost_v2.fr_en.tsv").write_text("path\ttranslation\tsplit\n" + rows, "utf-8")

    manifest, clips = extract(corpus, tmp_path / "cache")
    chosen = select_speech(manifest, clips.table, FR_EN, "train", transcripts=False)
    assert chosen.rows["text"].to_pylist() == texts[8:]
    assert chosen.left_out["line"].to_pylist() == list(range(2, 10))
    clues = ["missing", "decoded", "audio is empty", "3000", "text is empty", "removal", "removal", "512"]
    for clue, reason in zip(clues, chosen.left_out["reason"].to_pylist(), strict=True):
        assert clue in reason


def test_the_fingerprint_follows_the_training_content_and_not_its_place(tmp_path):
    def fingerprint(corpus):
        manifest, clips = extract(corpus, tmp_path / "cache")
        return select_speech(manifest, clips.table, FR_EN, "train", transcripts=False).fingerprint

    first, corpus = fingerprint(write_corpus(tmp_path / "one")), write_corpus(tmp_path / "other")
    table = corpus / "fr/covost_v2.fr_en.tsv"
    table.write_text(table.read_text().replace("\ttest", "!\ttest"))
    assert fingerprint(corpus) == first
    table.write_text(table.read_text().replace("\ttrain", "!\ttrain", 1))
    second = fingerprint(corpus)
    soundfile.write(corpus / "fr/clips/0.wav", tones([1, 1]), 16_000)
    assert len({first, second, fingerprint(corpus)}) == 3
