"""Reads the settings: the file, then `GROUNDWATCH_*` variables, then flags. The later wins."""

import codecs
import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from groundwatch.errors import SettingsError
from groundwatch_service.settings.keys import explain
from groundwatch_service.settings.model import Settings

DEFAULT_FILE = Path("groundwatch.toml")
PREFIX = "GROUNDWATCH_"

SHORT_KEYS = {
    "sample_rate": "sampling.rate",
    "kafka": "kafka.hosts",
    "database": "store.url",
    "judge": "judge.kind",
    "model": "judge.model",
    "rpm": "judge.limits.rpm",
    "tpm": "judge.limits.tpm",
    "metrics": "scoring.metrics",
}
"""A flag's name is also a key and a variable."""

Tree = dict[str, Any]


def load_settings(config: Path | None = None, **flags: object) -> Settings:
    """`flags` are named by short or dotted key; None means that the flag was not given."""
    path = config or Path(os.environ.get(PREFIX + "CONFIG") or DEFAULT_FILE)
    in_file = _read_file(path) if path != DEFAULT_FILE or config or path.exists() else {}
    tree: Tree = {}
    origins: dict[str, str] = {}
    for origin, key, value in (
        *((str(path), key, value) for key, value in in_file.items()),
        *_variables(os.environ),
        *(("the command line", key, value) for key, value in flags.items() if value is not None),
    ):
        dotted = key if isinstance(value, dict) else SHORT_KEYS.get(key, key)
        _put(tree, dotted.split("."), value)
        origins[dotted] = origin
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise SettingsError("\n".join(explain(error, origins, SHORT_KEYS))) from None


def _read_file(path: Path) -> Tree:
    try:
        return tomllib.loads(_decode(path.read_bytes()))
    except OSError as error:
        raise SettingsError(f"Cannot read the settings file {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from error


def _decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("cp1252")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _variables(environ: Mapping[str, str]) -> Iterator[tuple[str, str, object]]:
    """`GROUNDWATCH_SAMPLING__RATE` sets `sampling.rate`. A list or a table is written as JSON."""
    for name, text in sorted(environ.items()):
        if not name.startswith(PREFIX) or name == PREFIX + "CONFIG" or not text or _set_by_kubernetes(name, text):
            continue
        value: object = text
        if text.startswith(("[", "{")):
            try:
                value = json.loads(text)
            except ValueError:
                value = text  # Such as an IPv6 address in brackets.
        yield name, name.removeprefix(PREFIX).lower().replace("__", "."), value


def _set_by_kubernetes(name: str, text: str) -> bool:
    """Kubernetes gives every pod variables named after each Service, and a team's may be called groundwatch."""
    return text.startswith("tcp://") or "_SERVICE_HOST" in name or "_SERVICE_PORT" in name or "_TCP_" in name


def _put(tree: Tree, path: list[str], value: object) -> None:
    key, *rest = path
    if not rest and not (isinstance(value, dict) and isinstance(tree.get(key), dict)):
        tree[key] = value
        return
    if not isinstance(tree.get(key), dict):
        tree[key] = {}
    if rest:
        _put(tree[key], rest, value)
    elif isinstance(value, dict):
        for inner_key, inner_value in value.items():
            _put(tree[key], [inner_key], inner_value)
