"""Run a module in the checkout's own virtual environment, which is set up first if need be.

python3 scripts/run.py lit_ertransfer --help
python3 scripts/run.py pytest
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def set_up() -> None:
    constraints, stamp = ROOT / "constraints.txt", VENV / "installed"
    wanted = hashlib.sha256(constraints.read_bytes() + (ROOT / "pyproject.toml").read_bytes())
    if stamp.exists() and stamp.read_text() == wanted.hexdigest():
        return
    print(f"Installing into {VENV}. This takes a minute or two, once.", flush=True)
    venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    install = [PYTHON, "-m", "pip", "install", "--quiet", "-c", constraints, "-e", f"{ROOT}[dev]"]
    done = subprocess.run(install, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        sys.exit(done.stdout)
    stamp.write_text(wanted.hexdigest())


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("lit_ertransfer needs Python 3.11 or newer.")
    set_up()
    command = [str(PYTHON), "-m", *sys.argv[1:]]
    if os.name == "nt":  # Windows cannot replace a process
        sys.exit(subprocess.run(command).returncode)
    os.execv(PYTHON, command)
