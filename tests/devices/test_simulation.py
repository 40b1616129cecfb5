import os
import subprocess
import sys
from pathlib import Path


def test_the_gpu_tests_pass_on_a_simulated_device(root):
    here = Path(__file__).parent
    command = [sys.executable, "-m", "pytest", "-q", "-p", "simulated_gpu", "--tb=short"]
    result = subprocess.run(
        [*command, "-p", "no:cacheprovider", here / "test_on_a_gpu.py"],
        cwd=root,
        env={**os.environ, "PYTHONPATH": str(here), "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0 and " passed" in result.stdout, result.stdout + result.stderr
