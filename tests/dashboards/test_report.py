"""The report in a real browser, made from results that the test writes."""

import base64
import io
import json
from dataclasses import asdict

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

import browser
from samples import tones
from tolmach import InputError
from tolmach.dashboards.ablation import resource_groups
from tolmach.dashboards.page import write_report
from tolmach.dashboards.results import read_result
from tolmach.scoring.scores import count, group_scores, scores
from tolmach.tasks import parse_task

ATTACK = "<script>window.attacked = 1</script><img src=x onerror='window.attacked = 1'> $\\frac$"
ARABIC = "مرحبا بالعالم!"
HOURS = {"st:fr-en": 264, "st:it-en": 44, "st:cy-en": 2, "st:en-ar": 430}


def write_run(folder, system, wrong, details=True):
    """In each task, `wrong` says how many of the 60 sentences are."""
    folder.mkdir()
    references, found, groups, rows = [f"this is the sentence {n}" for n in range(60)], [], [], []
    for name, mistakes in zip(HOURS, wrong, strict=True):
        hypotheses = ["no"] * mistakes + references[mistakes:]
        counts = count(task := parse_task(name), hypotheses, references)
        found += scores(system, task, counts)
        groups += group_scores(
            task, counts[0], list(map(str, range(60))), {"accent": ["</text><script>x"] * 55 + [""] * 5}
        )
        rows += [
            {"task": name, "clip": r, "hypothesis": h, "reference": r}
            for h, r in zip(hypotheses, references, strict=True)
        ]
    soundfile.write(sound := io.BytesIO(), tones([0, 1, 2, 3, 0]), 16_000, format="MP3")
    example = {
        "task": "st:en-ar",
        "clip": '"><b>',
        "transcript": "Hi",
        "hypothesis": ATTACK,
        "metric": "chrF",
        "value": 1,
    }
    example |= {"kind": "worst", "reference": ARABIC, "audio": base64.b64encode(sound.getvalue()).decode()}
    files = {
        "run.json": {"format": 1, "system": system, "synthetic": False, "settings": {"split": "test"}, "faults": {}},
        "scores.json": found,
        "groups.json": groups,
        "details.json": {"examples": [example], "hours": HOURS, "curves": {"st/nll": [[1, 5.0], [2, 3.0]]}},
    }
    for name in list(files)[: 3 + details]:
        (folder / name).write_text(json.dumps(files[name], default=asdict))
    table = pa.Table.from_pylist(rows).replace_schema_metadata({"format": "1", "synthetic": "false"})
    pq.write_table(table, folder / "hypotheses.parquet")
    return folder


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    # The bilingual run is as Tolmach 0.1 left it, without details.
    return [write_run(folder / "a2a", "a2a", [30, 10, 0, 11]), write_run(folder / "st", "st", [0, 10, 30, 10], False)]


@pytest.mark.slow
@browser.needed
def test_the_page_works_offline_plays_audio_and_keeps_text_as_text(runs, tmp_path):
    write_report(tmp_path / "report.html", runs, None)
    with browser.page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        cells = page.locator(".heat-map text").all_text_contents()
        assert [cell for cell in cells if cell.endswith(("▲", "▼"))] == ["49.1 ▼", "100.0 ▲"]  # by sacreBLEU
        assert cells.index("st") < cells.index("a2a")
        assert {"cy", "fr", "en-ar", "hours of training speech"} <= set(page.locator(".gain text").all_text_contents())
        assert page.locator(".learning svg").is_visible()

        page.get_by_text("a2a", exact=True).last.click()
        assert page.get_by_text(ATTACK, exact=True).is_visible()
        assert any("</text><script>" in text for text in page.locator(".traits text").all_text_contents())
        assert (page.locator("script, img").count(), page.evaluate("window.attacked")) == (0, None)
        assert page.get_by_text(ARABIC).evaluate("cell => getComputedStyle(cell).direction") == "rtl"
        played = "audio => new Promise(done => { audio.onended = () => done(audio.currentTime); audio.play() })"
        assert page.locator("audio").evaluate(played) == pytest.approx(1, abs=0.15)
        assert [url for url in requests if not url.startswith("data:")] == [page.url]


def test_a_baseline_can_be_chosen_and_a_wrong_one_is_named(runs, tmp_path):
    write_report(tmp_path / "report.html", runs, "A2A")
    assert "worse than <bdi>a2a</bdi>" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(InputError, match="choose from a2a, st"):
        write_report(tmp_path / "report.html", runs, "nothing")


def test_resource_groups_are_covosts_where_they_fit_and_else_follow_the_hours(runs):
    result = read_result(runs[0])
    assert list(resource_groups(result, list(HOURS)).values()) == [[task] for task in HOURS]
    assert resource_groups(result, ["st:cy-en", "st:en-ar"]) == {
        "high resource (430 h)": ["st:en-ar"],
        "low resource (2 h)": ["st:cy-en"],
    }


def test_the_demo_is_not_drawn_beside_real_speech(tmp_path):
    for name, synthetic in (("made", True), ("real", False)):
        write_run(folder := tmp_path / name, "a2a", [0] * 4)
        (folder / "run.json").write_text(
            json.dumps(json.loads((folder / "run.json").read_text()) | {"synthetic": synthetic})
        )
    with pytest.raises(InputError, match=r"made is on the synthetic demo and .*real is not"):
        write_report(tmp_path / "page.html", [tmp_path / "real", tmp_path / "made"], None)
