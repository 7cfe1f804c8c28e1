import subprocess
import sys


def test_workers_import_without_what_a_bare_gpu_machine_lacks():
    code = """
import sys
sys.modules.update(dict.fromkeys(["ray", "mlflow", "tyro", "soundfile", "soxr", "sacrebleu", "rich"]))
import tolmach.workers.decode, tolmach.workers.fit, tolmach.workers.translate
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
