"""Corpora in a real S3 server, which the test starts."""

import json
import os
import shutil

import pytest

from isolation import isolated
from layouts import write_parquet, write_rows
from samples import write_corpus
from tolmach.corpus.layouts import read_corpus

SCRIPT = """
mkdir store
weed server -s3 -dir=store -ip=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=50 >weed.log 2>&1 &
python - <<'END'
import time
from pyarrow import fs

store = fs.S3FileSystem(endpoint_override="http://127.0.0.1:8333", allow_bucket_creation=True)
for attempt in range(60):
    try:
        store.create_dir("speech")
        break
    except OSError:
        time.sleep(1)
fs.copy_files("data", "speech", destination_filesystem=store)
END
tolmach corpus stats s3://speech/covost s3://speech/hub s3://speech/own/mine.csv --json >remote.json
tolmach corpus stats data/covost data/hub data/own/mine.csv --json >local.json
rm -r data
tolmach run a2a --corpus s3://speech/covost --corpus s3://speech/hub s3://speech/own --steps 2 --search.beam 1
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("weed") and not os.environ.get("CI"), reason="needs SeaweedFS's weed")
def test_a_job_reads_several_layouts_from_s3(tmp_path):
    data = tmp_path / "data"
    write_corpus(data / "covost", 6, 2, {"fr": ["en"]})
    write_parquet(data / "hub", read_corpus(write_corpus(tmp_path / "english", 7, 3, {"en": ["de", "zh-CN"]})))
    write_corpus(data / "own", 12, 1, {"de": []})
    splits = {11: "train", 10: "train", 12: "dev", 13: "test", 99: "test"}
    rows = [
        {
            "audio": f"de/clips/{n}.wav",
            "start": 0.1,
            "end": 0.7,
            "src": "de",
            "tgt": "fr",
            "translation": "un",
            "split": s,
        }
        for n, s in splits.items()
    ]
    write_rows(data / "own/mine.csv", rows)
    shutil.rmtree(tmp_path / "english")
    (data / "own/de/validated.tsv").unlink()
    keys = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "test")
    isolated(SCRIPT, tmp_path, AWS_ENDPOINT_URL="http://127.0.0.1:8333", AWS_DEFAULT_REGION="us-east-1", **keys)
    assert (tmp_path / "remote.json").read_text() == (tmp_path / "local.json").read_text()
    scores = json.loads((tmp_path / "runs/a2a/scores.json").read_text())
    assert {score["task"]: score["n"] for score in scores} == {
        "st:de-fr": 2,
        "st:en-de": 3,
        "st:en-zh-CN": 3,
        "st:fr-en": 2,
    }
    faults = json.loads((tmp_path / "runs/a2a/run.json").read_text())["faults"]
    assert {task: counts["unreadable"] for task, counts in faults.items() if counts["unreadable"]} == {"st:de-fr": 1}
