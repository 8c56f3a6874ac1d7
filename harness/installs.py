"""Packages that only a test or a benchmark needs, each set installed once into the cache."""

import hashlib
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from harness.processes import CACHE, require


def node_modules(*packages: str) -> Path:
    """A folder for NODE_PATH."""
    npm = [require("npm", "Node.js with npm"), "install", "--ignore-scripts", "--no-audit", "--no-fund", *packages]
    return _cached("node", packages, lambda folder: [*npm, "--prefix", folder]) / "node_modules"


def python_packages(*packages: str) -> Path:
    """A folder for PYTHONPATH that holds these and all that they need. `python -S` then sees nothing else."""
    uv = require("uv", "uv", Path(sys.executable).parent)
    install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", sys.executable, *packages]
    return _cached(str(sys.implementation.cache_tag), packages, lambda folder: [*install, "--target", folder])


def _cached(kind: str, packages: Sequence[str], command: Callable[[str], list[str]]) -> Path:
    installed = CACHE / f"{kind}-{hashlib.sha256(' '.join(packages).encode()).hexdigest()[:12]}"
    if not installed.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            subprocess.run(command(str(Path(folder, "new"))), check=True, stdout=subprocess.DEVNULL)
            with suppress(OSError):  # Another process got there first.
                Path(folder, "new").rename(installed)
    return installed
