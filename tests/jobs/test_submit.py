"""Jobs submitted to a real head, which has one core, and whose Python does not have Tolmach installed."""

import json

import pytest

from isolation import isolated
from samples import write_corpus

pytestmark = pytest.mark.slow

HEAD = r"""
    ray() { python -m ray.scripts.scripts "$@"; }
    printf 'provider:\n  type: local\n' >~/ray_bootstrap_config.yaml  # keeps the head from probing for a cloud
    export RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
    ray get-auth-token --generate >/dev/null
    cd checkout
    ray start --head --num-cpus 1 >/dev/null
"""


def test_both_forms_of_ray_job_submit_run_and_keep_their_results(checkout, bare_python, tmp_path):
    corpus = write_corpus(tmp_path / "corpus")
    script = f"""{HEAD}
        ray job submit -- jobs/a2a.py --steps 3 --corpus {corpus}
        ray job submit --working-dir . -- python jobs/a2a.py --workers 2 --steps 3 --corpus {corpus}
    """
    log = isolated(script, tmp_path, python=bare_python)
    assert log.count("Ray of 1 node") == log.count("succeeded") == 2
    assert "2 CPU workers" in log
    for runs in (checkout / "runs", tmp_path / "home/tolmach/runs"):
        assert len(json.loads((runs / "a2a/scores.json").read_text())) == 6  # BLEU and chrF for three directions
        assert (runs / "a2a/model/model.safetensors").exists()
        assert (runs / "mlflow.db").exists()
