from dataclasses import replace

import pytest

from tolmach import InputError
from tolmach.scoring.comparison import compare
from tolmach.scoring.outputs import Output, read_files
from tolmach.tasks import Task

EN, DE, FR = (Task("asr", language, language) for language in ("en", "de", "fr"))
REFERENCES = [f"sentence number {number}" for number in range(40)]
PERFECT = Output(REFERENCES, REFERENCES, [f"{number}.mp3" for number in range(40)])


def spoilt(count):
    return replace(PERFECT, hypotheses=[""] * count + REFERENCES[count:])


def test_a_difference_that_passes_alone_fails_among_several_tests():
    # Six sentences all on one side: p = 2 / 2**6.
    (alone,) = compare({"old": {EN: spoilt(6)}, "new": {EN: PERFECT, DE: PERFECT}})
    assert (alone.difference, alone.p, alone.significant) == (-15, pytest.approx(1 / 32, abs=0.005), True)
    three = compare({"old": {DE: spoilt(30), EN: spoilt(6), FR: PERFECT}, "new": dict.fromkeys((EN, DE, FR), PERFECT)})
    assert [(each.task, each.significant) for each in three] == [("asr:de", True), ("asr:en", False), ("asr:fr", False)]


def test_runs_pair_up_by_clip_whatever_their_order():
    ours = spoilt(9)
    backwards = Output(ours.hypotheses[::-1], ours.references[::-1], ours.clips[::-1])
    (found,) = compare({"old": {EN: ours}, "new": {EN: backwards}})
    assert (found.low, found.high, found.p) == (0, 0, 1)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({EN: Output(REFERENCES[1:], REFERENCES[1:], PERFECT.clips[1:])}, "39 and 40 sentences"),
        ({EN: replace(PERFECT, references=["changed", *REFERENCES[1:]])}, "other clips or references"),
        ({EN: replace(PERFECT, clips=["new.mp3", *PERFECT.clips[1:]])}, "other clips or references"),
        ({DE: PERFECT}, "no task in common"),
    ],
)
def test_different_test_sets_are_refused(other, message):
    with pytest.raises(InputError, match=message):
        compare({"old": {EN: PERFECT}, "new": other})


def files(folder, hypotheses, references, task=EN):
    (folder / "hyp").write_bytes(hypotheses)
    (folder / "ref").write_bytes(references)
    return read_files(task, folder / "hyp", folder / "ref")


@pytest.mark.parametrize(
    "saved",
    ["a\u2028b\n\nc\n", "a\u2028b\n\nc", "a\u2028b\n\nc\n \n\n", "\ufeffa\u2028b\r\n\r\nc \r\n", "a\u2028b\r\rc\r"],
)
def test_text_files_read_alike_however_they_were_saved(tmp_path, saved):
    assert files(tmp_path, saved.encode(), b"x\ny\nz\n") == Output(["a\u2028b", "", "c"], ["x", "y", "z"])


@pytest.mark.parametrize(
    ("hypotheses", "references", "message"),
    [
        (b"a\nb\n", b"a\nb\nc\n", "has 2 lines but .* has 3"),
        (b"a\n\xe9\n", b"a\nb\n", "hyp, line 2: this is not UTF-8"),
        (b"", b"", "has no text"),
        (b"a\n", "你好\n".encode(), "is Chinese or Japanese, but asr:en"),
    ],
)
def test_files_that_would_give_a_wrong_number_are_refused(tmp_path, hypotheses, references, message):
    with pytest.raises(InputError, match=message):
        files(tmp_path, hypotheses, references)
