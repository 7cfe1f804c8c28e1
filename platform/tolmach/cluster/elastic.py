"""Fit a model under Ray Train, on the workers that there are: seat them anew when one is lost or another can join.

Ray Train's own elastic mode kills its workers to grow, and counts them by the cores that they reserve. Here they
write a checkpoint first, so growing loses no step.
"""

import logging
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ray
import ray.train
from ray.data._internal.cluster_autoscaler.default_autoscaling_coordinator import get_or_create_autoscaling_coordinator
from ray.train.torch import get_device
from ray.train.v2._internal.callbacks.datasets import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2.api.config import FailureConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.util.placement_group import PlacementGroup

from tolmach.cluster.capacity import Cluster, nodes
from tolmach.cluster.connect import EMBEDDED_MARK
from tolmach.cluster.data import TOKEN_CPU, Feed
from tolmach.cluster.meeting import Meeting, NoDatasets
from tolmach.cluster.news import Listener, News, relay
from tolmach.cluster.run import has_gpu, own_cores, seated, sharing
from tolmach.cluster.supply import Room, Say, roll_call
from tolmach.core import cpu
from tolmach.errors import InputError, last_line
from tolmach.loader import Loader
from tolmach.locks import Check
from tolmach.workers.fit import Fit

_FRUITLESS_TRIES = 4  # in a row, that neither left a checkpoint nor lost a node


def train(
    cluster: Cluster, resume: Callable[[], Fit], loader: Loader, listen: Listener, say: Say, check: Check
) -> None:
    """`resume` gives the work from the newest checkpoint on. The first worker's reports go to `listen`."""
    fit, fruitless, why = resume(), 0, ""
    feed = Feed.of(loader, range(fit.settings.steps))
    get_or_create_autoscaling_coordinator()  # or it would start only once Ray Train's controller has, and asks for it
    with Room.for_workers(cluster, say) as room:
        while True:
            workers, before = room.wait(), {node["NodeID"] for node in nodes()}
            if why or workers < cluster.workers:
                say(f"workers  {workers}, from step {fit.start:,}{why}")
            attempt = _Attempt(cluster, room, workers, listen, say, check)
            try:
                if attempt.run(fit, replace(feed, steps=feed.steps[fit.start :])):
                    return
                fit, why = resume(), ", as more can be seated"
            except ray.train.TrainingFailedError as error:
                logging.warning("an attempt failed", exc_info=error)
                roll_call(cluster, set())  # a lost node stays listed for up to a minute
                start, fit, why = fit.start, resume(), ", as a worker was lost"
                lost_node = not before <= {node["NodeID"] for node in nodes()}
                fruitless = 0 if fit.start > start else fruitless + (not lost_node)
                if fruitless == _FRUITLESS_TRIES:
                    last = last_line(error)
                    raise InputError(f"training failed {fruitless} times in a row: {last} (more in ray.log)") from None


@dataclass
class _Attempt:
    cluster: Cluster
    room: Room
    workers: int
    listen: Listener
    say: Say
    check: Check
    group: PlacementGroup | None = None  # known once the workers are seated
    finished: bool = False

    def run(self, fit: Fit, feed: Feed) -> bool:
        """Whether the model is finished."""
        try:
            relay(lambda news: self._launch(fit, feed, news), self._hear, self._tick)
        except BaseException:
            if self.group:  # or a trial that fails or is stopped would keep its GPUs from the next
                ray.util.remove_placement_group(self.group)
            raise
        finally:
            self.room.release()
        return self.finished

    def _hear(self, item: Any) -> None:
        match item:
            case PlacementGroup():
                self.group = item
            case bool():
                self.finished = item
            case str():
                self.say(item)
            case _:
                self.listen(item)

    def _tick(self, news: News) -> None:
        self.check()
        if self.group and self.workers < self.cluster.workers and self.room.settled(self.workers) > self.workers:
            news.stop(True)

    def _launch(self, fit: Fit, feed: Feed, news: News) -> None:
        gpus = bool(self.cluster.gpus)
        given = {"fit": [ray.put(fit)], "feed": feed, "news": news, "sharing": sharing(self.cluster, self.workers)}
        with tempfile.TemporaryDirectory(prefix="tolmach-", ignore_cleanup_errors=True) as scratch:
            _Trainer(
                _fit,
                train_loop_config=given,
                backend_config=Meeting(),
                scaling_config=ray.train.ScalingConfig(
                    num_workers=self.workers,
                    use_gpu=gpus,
                    resources_per_worker={"CPU": TOKEN_CPU} | ({"GPU": 1} if gpus else {}),
                    placement_strategy="PACK" if gpus else "SPREAD",
                ),
                # Ray Train keeps only its own bookkeeping here, and neither resumes nor tries again by itself.
                run_config=ray.train.RunConfig(
                    name=Path(scratch).name,
                    storage_path=scratch,
                    worker_runtime_env=None if gpus else {"env_vars": cpu.environment(fit.card.widest)},  # type: ignore[call-arg]
                    failure_config=FailureConfig(controller_failure_limit=0, max_preemption_failures=0),
                ),
            ).fit()


class _Trainer(DataParallelTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        """Ray's cleaner asks the dashboard, which an embedded cluster lacks, and then delays a stage's end by 12 s."""
        usual, embedded = super()._create_default_callbacks(), os.environ.get(EMBEDDED_MARK)
        unwanted = (DatasetsCallback, PlacementGroupCleanerCallback) if embedded else DatasetsCallback
        return [*(each for each in usual if not isinstance(each, unwanted)), NoDatasets()]


def _fit(given: dict[str, Any]) -> None:
    context, news = ray.train.get_context(), given["news"]
    rank, workers = context.get_world_rank(), context.get_world_size()
    if rank == 0:
        news.put(ray.util.get_current_placement_group())
    neighbours = max(given["sharing"], context.get_local_world_size())
    with seated(rank, workers, neighbours, str(get_device()) if has_gpu() else "cpu", news) as seat:
        steps = given["feed"](rank, workers, max(1, own_cores(neighbours) - 1), seat.device == "cpu")
        finished = ray.get(given["fit"][0])(seat, steps)
        steps.close()
    if rank == 0:
        news.put(finished)
