"""Programs that Debian lacks, installed from conda-forge on first use."""

import fcntl
import shutil
import subprocess
from pathlib import Path

from harness.processes import CACHE, MissingProgram, require


def conda_program(package: str, program: str) -> Path:
    """One on the PATH is used as it is. Otherwise each package gets an environment of its own in the cache."""
    if found := shutil.which(program):
        return Path(found)
    home = CACHE / "conda" / package
    home.parent.mkdir(parents=True, exist_ok=True)
    installed = home / "installed"
    with (home.parent / f"{package}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Tests run in several processes.
        if not installed.exists():
            micromamba = require("micromamba", f"it, or {program}")
            shutil.rmtree(home, ignore_errors=True)
            command = [micromamba, "create", "--yes", "--quiet", "--prefix", str(home), "-c", "conda-forge", package]
            result = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
            if result.returncode:
                raise MissingProgram(f"{package} could not be installed from conda-forge: {result.stderr[-500:]}")
            installed.touch()
    return home / "bin" / program
