import csv
import io
import shutil
from collections import Counter

import pytest

from samples import write_corpus
from tolmach import InputError
from tolmach.corpus.layouts import read_corpus
from tolmach.corpus.tables import read_table
from tolmach.tasks import Task

TABLE = "en/covost_v2.en_de.tsv"
EN_DE = [Task("st", "en", "de")]


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "corpus", train=4, held_out=1)


def edit(path, change):
    path.write_bytes(change(path.read_text("utf-8")).encode())


def content(manifest):
    return [table.drop_columns(["line", "table"]).to_pylist() for table in (manifest.utterances, manifest.translations)]


def resave(text, **dialect):
    saved = io.StringIO()
    csv.writer(saved, **dialect).writerows(line.split("\t") for line in text.splitlines())
    return saved.getvalue()


def test_the_real_slice_has_its_published_splits(shared):
    manifest = read_corpus(shared / "data/covost/zh-CN")
    assert Counter(manifest.translations["split"].to_pylist()) == {"train": 200, "dev": 40, "test": 100}
    assert len(manifest.translations) + len(manifest.left_out) == 16_898


def test_every_real_table_has_a_row_for_each_line_and_its_text_unchanged(shared):
    paths = sorted(shared.glob("data/**/*.tsv"))
    assert len(paths) == 51
    for path in paths:
        text = path.read_bytes().decode()
        lines = [line.removesuffix("\r") for line in text.split("\n")[:-1]]
        # Common Voice's early releases were written by a CSV writer. CoVoST's quotes belong to its text.
        quoted = '""' in text and "client_id" in lines[0]
        header, *rows = csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE)
        read = read_table(path, names := [name for name in ("sentence", "translation") if name in header])
        assert len(read) == text.count("\n") - 1
        for name in names:
            assert read[name].to_pylist() == [row[header.index(name)].strip(" ") for row in rows], path


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "My corpus\n\n" + text,
        lambda text: text.replace("\n", "\n\n\t\t\n \n"),
        lambda text: text.replace("path", "Path ").replace("split", "SPLIT").replace("\ttrain\n", "\tTrain\n"),
        lambda text: text.replace("\n", "\t\t\n"),
        lambda text: resave(text, delimiter=";"),
        lambda text: resave(text, delimiter=","),
        lambda text: resave(text, delimiter="\t"),
        lambda text: resave(text, delimiter="\t", quoting=csv.QUOTE_ALL),
    ],
    ids=["windows", "title", "blank rows", "case", "empty columns", "semicolons", "commas", "quoted", "all quoted"],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(corpus, change):
    edit(corpus / TABLE, lambda text: text.replace("eins", 'eins; "ja", so'))
    clean = content(read_corpus(corpus))
    for name in (TABLE, "en/validated.tsv"):
        edit(corpus / name, change)
    assert content(read_corpus(corpus)) == clean


def test_tables_may_stand_above_their_language_folders(corpus):
    clean = content(read_corpus(corpus))
    shutil.move(corpus / "en/covost_v2.en_zh-CN.tsv", corpus / "covost_v2.en_zh_cn.tsv")
    assert content(read_corpus(corpus)) == clean
    assert read_corpus(corpus / "fr").tasks("st") == [Task("st", "fr", "en")]
    assert read_corpus(corpus / TABLE).tasks("st") == EN_DE


def test_quotes_and_escapes_in_a_released_table_belong_to_the_text(corpus):
    (corpus / TABLE).write_text('path\ttranslation\tsplit\n0.wav\t"Ja."\ttrain\n1.wav\ta\\\\b\\\tc\ttrain\n')
    assert read_corpus(corpus).rows(EN_DE, "train")["text"].to_pylist() == ['"Ja."', "a\\b\tc"]


def test_only_train_and_train_covost_reach_training(corpus):
    splits = ["train", "train_covost", "test_covost", "test_dup", "dev_dup", "dev_covost"]
    (corpus / TABLE).write_text(
        "path\ttranslation\tsplit\n" + "".join(f"{n}.wav\t{s}\t{s}\n" for n, s in enumerate(splits))
    )
    manifest = read_corpus(corpus / TABLE)
    assert manifest.rows(EN_DE, "train")["text"].to_pylist() == ["train", "train_covost"]
    assert len(manifest.utterances) == 2
    assert manifest.left_out["line"].to_pylist() == [4, 5, 6, 7]
    extended = read_corpus(corpus / TABLE, extended=True)
    assert [extended.rows(EN_DE, split, extended=True)["text"].to_pylist() for split in ("train", "test", "dev")] == [
        splits[:2],
        splits[2:4],
        splits[4:],
    ]
    assert not len(extended.rows([*EN_DE, Task("asr", "en", "en")], "dev"))  # so they never choose a checkpoint


@pytest.mark.parametrize("split", ["test", "test_dup"])
def test_a_clip_tested_in_one_direction_is_trained_on_in_none(corpus, split):
    edit(corpus / "en/covost_v2.en_zh-CN.tsv", lambda text: text.replace("\ttest\n", f"\t{split}\n"))
    edit(corpus / TABLE, lambda text: text.replace("\ttest\n", "\ttrain\n"))
    manifest = read_corpus(corpus)
    for tasks in (EN_DE, [Task("asr", "en", "en")]):
        assert manifest.rows(tasks, "train")["utterance"].to_pylist() == [0, 1, 2, 3]
    assert set(manifest.left_out["clip"].to_pylist()) == {"en/clips/5.wav"}


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (TABLE, lambda text: "Title\n" + text + "\n0.wav\tno split\n", r"en_de.tsv, line 10: 2 columns"),
        (TABLE, lambda text: text + " \n0.wav\ttext\tvalid\n", r"en_de.tsv, line 9: unknown split 'valid'"),
        (TABLE, lambda text: text + f"0.wav\t{'a' * 10_001}\ttrain\n", r"line 8: translation is longer"),
        (TABLE, lambda text: text.replace("translation", "text"), "no header with the columns"),
        (TABLE, lambda text: text.replace(".wav", ".mp3"), "another Common Voice release"),
        ("en/validated.tsv", lambda text: text + "me\t../../x.wav\ttext\n", "line 8: the path .* leads outside"),
    ],
)
def test_a_bad_table_is_refused_with_its_file_and_line(corpus, name, change, message):
    edit(corpus / name, change)
    with pytest.raises(InputError, match=message):
        read_corpus(corpus)
