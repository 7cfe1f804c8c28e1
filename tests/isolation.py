"""Run a shell script where Ray and MLflow can reach nothing but loopback, and where nothing outlives the script."""

import fcntl
import functools
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

_UNSHARE = ["unshare", *["--map-root-user"] * (os.geteuid() != 0), "--net", "--pid", "--kill-child", "--mount-proc"]


@functools.cache
def _is_possible():
    return shutil.which("unshare") and subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0


def isolated(script, cwd, *, python=sys.executable, timeout=900, **variables):
    """The script's standard output. It must succeed. Its home is `cwd/home`, and `python` is first on its PATH."""
    import pytest

    if not _is_possible():
        pytest.skip("needs Linux's network and process namespaces (unshare)")
    (home := Path(cwd, "home")).mkdir(exist_ok=True)
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "MLFLOW_", "PYTHONPATH"))}
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # the paths of Ray's sockets must be short
        path = f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"
        environment = inherited | {"HOME": str(home), "PATH": path, "RAY_TMPDIR": short, "TMPDIR": short} | variables
        command = [*_UNSHARE, sys.executable, __file__, script]
        result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=timeout)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


if __name__ == "__main__":
    set_interface_flags, up = 0x8914, 0x1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_interface_flags, struct.pack("16sH22x", b"lo", up))
    os.execvp("bash", ["bash", "-euo", "pipefail", "-c", sys.argv[1]])
