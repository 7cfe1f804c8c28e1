"""One trial: what it needs, and its work in a process of its own."""

import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tolmach.cluster.capacity import Cluster
from tolmach.config import Config
from tolmach.curves import Point
from tolmach.places import Places
from tolmach.recipes.build import described
from tolmach.stages.decode import Decoding
from tolmach.stages.describe import Stage, labels
from tolmach.stages.evaluate import evaluate
from tolmach.stages.job import Job
from tolmach.stages.outline import check_vocabulary
from tolmach.stages.prepare import Corpus
from tolmach.stages.train import train
from tolmach.terminal import console_on


@dataclass(frozen=True)
class Planned:
    name: str
    config: Config
    stages: Sequence[Stage]
    decodings: Sequence[Decoding]

    @property
    def goal(self) -> Stage:
        return self.stages[-1]


class Logged(NamedTuple):
    points: list[Point]
    prefix: str


def standing(plan: Planned, point: Point) -> tuple[int, float] | None:
    """The per cent of its last stage that a trial has done, and a score there that is higher for a better one."""
    found = point.measures
    errors = [found[name] for name in found if name.startswith(("dev_WER/", "dev_CER/")) and not name.endswith("/mean")]
    if not errors and "dev_chrF/mean" not in found:
        return None
    score = found["dev_chrF/mean"] if "dev_chrF/mean" in found else -sum(errors) / len(errors)
    return 100 * point.step // plan.goal.method.training.steps, score


class _Lines(io.StringIO):
    def __init__(self, send: Callable[[str], None]) -> None:
        super().__init__()
        self._send = send

    def write(self, text: str) -> int:
        for line in text.splitlines():
            self._send(line)
        return len(text)


@dataclass(frozen=True)
class Work:
    """It sends lines for the screen, `Logged` points, and at last the trial's evaluation on dev."""

    system: str
    places: Places
    cluster: Cluster
    corpus: Corpus
    plans: dict[int, Planned]
    resized: set[str]  # in these stages, a vocabulary of another size than was asked for is a fault
    judged: bool

    def __call__(self, number: int, send: Callable[[Any], None], judge: Callable[[int, float], None]) -> None:
        plan = self.plans[number]

        def log(points: Iterable[Point], prefix: str = "") -> None:
            send(logged := Logged(list(points), prefix))
            if self.judged and prefix == f"{labels(plan.stages)[plan.goal.folder]}/":
                for place in filter(None, (standing(plan, point) for point in logged.points)):
                    judge(*place)

        job = Job(self.system, plan.config, self.places, self.cluster, log, console_on(_Lines(send)))
        for stage in (stage for stage in plan.stages if stage.name in self.resized):
            check_vocabulary(self.places.cache, stage)
        train(job, self.corpus, plan.stages)
        (evaluation,) = evaluate(job, self.corpus, {plan.name: plan.decodings})
        send(described(evaluation, plan.stages))
