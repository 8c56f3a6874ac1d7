"""Finds the pipeline that `--pipeline` names."""

import inspect
import sys
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from groundwatch.errors import InputError
from groundwatch.offline.golden import digest
from groundwatch.offline.pipelines import describe, is_url


def load_target(spec: str) -> Any:
    """`module:object`, `path/to/file.py:object` or a URL. A class is called with no arguments."""
    if is_url(spec):
        if "@" in urlsplit(spec).netloc:
            raise InputError("The pipeline's URL holds a password. Set offline.pipeline_headers instead.")
        return spec
    where, _, name = spec.rpartition(":")
    if not where or not name:
        raise InputError(f"Name the pipeline as module:object, file.py:object or a URL, not as {spec!r}.")
    folders = [str(Path.cwd())]
    if where.endswith(".py"):
        folders.insert(0, str(Path(where).resolve().parent))
        where = Path(where).stem
    sys.path[:0] = [folder for folder in folders if folder not in sys.path]
    try:
        target = reduce(getattr, name.split("."), import_module(where))
        return target() if inspect.isclass(target) else target
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load the pipeline {spec}. {describe(error)}") from error


def name_of(target: Any) -> str:
    if is_url(target):
        return urlsplit(str(target))._replace(query="", fragment="").geturl()  # The query may hold a key.
    return target if isinstance(target, str) else str(getattr(target, "__name__", type(target).__name__))


def code_fingerprint() -> str:
    """Changes when any loaded module does that is neither installed nor groundwatch's: the user's own code."""
    installed = (sys.prefix, sys.base_prefix)
    files = {
        file
        for name, module in list(sys.modules.items())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        and not name.startswith("groundwatch")
        and not (file.startswith(installed) and ("-packages" in file or "/lib/python" in file.lower()))
    }
    return digest([digest(path.read_bytes()) for path in map(Path, sorted(files)) if path.is_file()])
