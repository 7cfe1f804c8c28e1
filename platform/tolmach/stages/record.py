"""Put a run's results in MLflow, under names that are the same in every run."""

from collections.abc import Iterator
from pathlib import Path

from tolmach.dashboards.results import REPORT_FILE, RESULT_FILES, Result
from tolmach.manifest import Manifest, digest
from tolmach.places import Places
from tolmach.scoring.scores import means
from tolmach.stages.prepare import Corpus
from tolmach.tracking.runs import Tracker


def job_tags(system: str, manifest: Manifest) -> dict[str, str]:
    labelled = {"model_labelled": " ".join(manifest.labelled)} if manifest.labelled else {}
    return {"system": system, "synthetic": str(manifest.synthetic).lower()} | labelled


def corpus_tags(corpus: Corpus) -> dict[str, str]:
    """The fingerprint changes with any text or split, and with the sound of any clip that the job has read."""
    spoken, translations = corpus.manifest.utterances, corpus.manifest.translations
    columns = [table[name] for table in (spoken, translations) for name in ("language", "text", "split")]
    return {
        "corpus.fingerprint": digest(*columns, translations["utterance"], corpus.clips.table["digest"].fill_null(""))
    }


def record(tracker: Tracker, root: Path, result: Result, prefix: str = "") -> None:
    """`result.folder` is `root`, or lies in it."""
    tracker.log_scores(dict(_measures(prefix + result.split, result)))
    tracker.attach(root, [result.folder / name for name in RESULT_FILES])
    if not prefix:
        names = ("kind", "task", "clip", "transcript", "reference", "hypothesis", "value")
        tracker.attach_samples({name: [getattr(example, name) for example in result.examples] for name in names})


def record_folder(tracker: Tracker, places: Places, with_models: bool) -> None:
    out = places.out
    tracker.tag({"out": str(places.results)})
    tracker.attach(out, [out / REPORT_FILE])
    for weights in [*out.glob("model/model.safetensors"), *out.glob("models/*/model.safetensors")] * with_models:
        tracker.attach_model(weights.parent, weights.parent.relative_to(out).as_posix())


def _measures(prefix: str, result: Result) -> Iterator[tuple[str, float]]:
    for mean in means(result.scores, not result.synthetic):
        group = "" if mean.group == "all" else f"_{mean.group.replace(' ', '_')}"
        yield f"{prefix}/{mean.metric}/mean{group}", mean.value
    for score in result.scores:
        found = {score.metric: score.value, f"{score.metric}_low": score.low, f"{score.metric}_high": score.high}
        for name, value in (found | {"n": score.n} | result.faults[score.task]).items():
            yield f"{prefix}/{name}/{score.task.partition(':')[2]}", value
