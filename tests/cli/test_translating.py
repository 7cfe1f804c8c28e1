import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import tolmach
from isolation import isolated
from samples import tones
from tolmach.cli.flags import languages_joined, parse
from tolmach.cli.translate import Translate
from tolmach.core.model import Model

MODEL = Path(__file__).parents[1] / "stored" / "format-1" / "model"
CLIP = tones([2, 0, 3, 1])
DE, ZH = "drei eins vier zwei zwei", "三一四二"  # what that model said of it when it was saved


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in/more").mkdir(parents=True)
    for name in ("a.wav", "a.flac", "more/b.WAV"):
        soundfile.write(f"in/{name}", CLIP, 16_000)
    soundfile.write("in/silent.wav", 0 * CLIP, 16_000)
    soundfile.write("long.wav", np.tile(np.pad(CLIP, (11 * 16_000, 3200)), 2), 16_000)
    for name in ("._a.wav", "notes.txt"):
        Path("in", name).write_text("no audio")


def run(arguments):
    parse(Translate, "tolmach translate", [str(MODEL), *languages_joined(arguments.split())])()


def written():
    return {str(path.relative_to("out")): path.read_text("utf-8") for path in Path("out").rglob("*") if path.is_file()}


def test_each_file_gets_one_line_in_order_although_one_is_bad(capsys):
    Path("in/bad.mp3").touch()
    with pytest.raises(tolmach.InputError, match="1 of 6 files could not be read"):
        run("--to zh de long.wav in")
    out, errors = capsys.readouterr()
    assert out.splitlines() == [f"{ZH}{ZH}\t{DE} {DE}", f"{ZH}\t{DE}", f"{ZH}\t{DE}", "\t", f"{ZH}\t{DE}", "\t"]
    assert errors == "error: in/bad.mp3: audio is empty\n"


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, one process reads")
def test_files_that_other_processes_read_keep_their_order_and_their_errors(capsys, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(3))
    monkeypatch.setattr("tolmach.longform.readers._FEWEST_FILES", 2)
    forked, fork = [], os.fork
    monkeypatch.setattr(os, "fork", lambda: forked.append(1) or fork())
    Path("in/bad.mp3").touch()
    soundfile.write("long.wav", np.tile(np.pad(CLIP, (16_000, 0)), 12), 16_000)  # more pieces than a message holds
    with pytest.raises(tolmach.InputError, match="1 of 7 files could not be read"):
        run("--to zh long.wav in long.wav")
    out, errors = capsys.readouterr()
    assert out.splitlines() == [ZH * 12, ZH, ZH, "", ZH, "", ZH * 12]
    assert (errors, len(forked)) == ("error: in/bad.mp3: audio is empty\n", 3)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) == 1, reason="one process reads here")
@pytest.mark.parametrize(("send", "sign", "status"), [(os.kill, signal.SIGKILL, -9), (os.killpg, signal.SIGINT, 130)])
def test_no_reader_outlives_the_command(send, sign, status):
    command = [Path(sys.executable).with_name("tolmach"), "translate", MODEL, *["long.wav"] * 5000, "--to", "de"]
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True, preexec_fn=heed) as process:
        try:
            assert process.stdout.readline().decode() == f"{DE} {DE}\n"
            send(process.pid, sign)
            process.communicate(timeout=60)  # until all that hold its output have ended
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == status


def test_a_long_recording_is_encoded_once_for_all_languages(capsys, monkeypatch):
    heard, hear = [], Model.hear
    monkeypatch.setattr(Model, "hear", lambda model, rows: heard.extend(rows) or hear(model, rows))
    run("long.wav --to de --to zh --format jsonl")
    assert [json.loads(line) for line in capsys.readouterr().out.splitlines()] == [
        {"file": "long.wav", "start": start, "end": end, "language": language, "text": text}
        for start, end in [(11, 11.8), (23, 23.8)]
        for language, text in [("de", DE), ("zh-CN", ZH)]
    ]
    assert len(heard) == 2


def test_outputs_mirror_the_folder_and_replace_nothing_unasked():
    run(command := "--to de in in/a.wav --out out")
    line = f"{DE}\n"
    whole = {"a.flac.de.txt": line, "a.wav.de.txt": line, "more/b.de.txt": line, "silent.de.txt": "\n"}
    assert written() == whole
    Path("out/a.flac.de.txt").unlink()
    Path("out/a.wav.de.txt").write_text("corrected")
    with pytest.raises(tolmach.InputError, match=r"a\.wav\.de\.txt exists"):
        run(command)
    assert len(written()) == 3
    run(f"{command} --existing skip")
    assert written() == whole | {"a.wav.de.txt": "corrected"}
    run(f"{command} --existing replace")
    assert written() == whole


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in --to de --format srt", "add --out FOLDER"),
        ("long.wav --to de --out long.srt", "it takes a folder"),
        ("long.wav --to de --longest 121", "from 1 to 120 seconds"),
        ("long.wav --to de --workers 0", "must be above 0"),
        ("in/notes.txt --to de", "notes.txt: audio cannot be decoded"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(tolmach.InputError, match=message):
        run(arguments)


def test_python_takes_folders_and_long_arrays():
    samples, rate = soundfile.read("long.wav", dtype="int16")
    model = tolmach.load(MODEL)
    clip, long = model.timed(["in/more", samples], ["de", "zh"], rate=rate)
    assert (clip.file, clip.text("de"), long.text("zh")) == ("in/more/b.WAV", DE, ZH * 2)
    assert long.render("vtt", "zh").endswith(f"00:00:23.000 --> 00:00:23.800\n{ZH}\n\n")
    assert model.translate(["long.wav", "in/silent.wav"], "de") == [f"{DE} {DE}", ""]


@pytest.mark.slow
def test_ray_gives_the_same_output(tmp_path, capsys):
    Path("in/bad.mp3").touch()
    for number in range(70):  # more than a task's files, as the long recording has more than a batch's pieces
        soundfile.write(f"in/{number}.wav", tones([number % 4, number // 4 % 4, 3, number // 16 % 4, 0]), 16_000)
    soundfile.write("long.wav", np.tile(np.pad(CLIP, (16_000, 0)), 150), 16_000)
    with pytest.raises(tolmach.InputError, match="1 of 76") as failure:
        run(arguments := "long.wav in --to de,zh --format jsonl")
    out, errors = capsys.readouterr()
    assert out.count('"long.wav"') == 300
    script = (
        f"{Path(sys.executable).with_name('tolmach')} translate {MODEL} {arguments} --workers 2 2>errors || echo $?"
    )
    assert isolated(script, tmp_path, PYTHONPATH=str(Path(tolmach.__file__).parents[1])) == out + "1\n"
    assert Path("errors").read_text() == f"{errors}error: {failure.value}\n"
