"""How Ray Train's workers find each other. Its controller loads this module, and has no use for torch."""

import datetime
import os
import socket
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import ray.train
from ray.train.backend import Backend, BackendConfig
from ray.train.v2._internal.execution.callback import WorkerGroupCallback

from tolmach.patience import PATIENCE_SECONDS

_TIMEOUT = datetime.timedelta(seconds=1.5 * PATIENCE_SECONDS)  # a peer may be waiting for the object store


@dataclass
class Meeting(BackendConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _Backend


class NoDatasets(WorkerGroupCallback):
    """Workers have their own feeds. Ray Train would start a process to manage datasets all the same."""

    def before_init_train_context(self, workers: list[Any]) -> dict[str, list[Any]]:
        return {"dataset_shard_provider": [None] * len(workers)}


class _Backend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        if len(worker_group) > 1:
            apart = len({worker.metadata.node_id for worker in worker_group.get_workers()}) > 1
            worker_group.execute(_meet, worker_group.execute_single(0, _address, apart))


def _address(apart: bool) -> str:
    """On one node, a file: torch's usual rendezvous listens on every interface, without authentication."""
    if not apart:
        return Path(tempfile.gettempdir(), f"tolmach-{uuid.uuid4().hex}").as_uri()
    with socket.create_server(("", 0)) as free:
        return f"tcp://{ray.util.get_node_ip_address()}:{free.getsockname()[1]}"


def _meet(address: str) -> None:
    import psutil  # Ray's
    import torch

    from tolmach.cluster.run import has_gpu

    # Gloo would listen where the host's name leads, which on many systems is loopback.
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address == ray.util.get_node_ip_address() for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
    context, backend = ray.train.get_context(), "nccl" if has_gpu() else "gloo"
    torch.distributed.init_process_group(backend, address, _TIMEOUT, context.get_world_size(), context.get_world_rank())
