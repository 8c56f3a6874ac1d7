"""The settings' keys: listing them, and saying what is wrong with one."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from groundwatch.options import Options
from groundwatch_service.settings.model import Settings


def walk(section: type[Options] = Settings, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every key, dotted. `*` stands for a name in a table or a place in a list."""
    for name, field in section.model_fields.items():
        inner = _section_in(field.annotation)
        if inner is None or field.description:
            yield prefix + name, field
        if inner is not None:
            is_collection = get_origin(field.annotation) in (dict, list)
            yield from walk(inner, f"{prefix}{name}.{'*.' * is_collection}")


def explain(error: ValidationError, origins: Mapping[str, str], short_keys: Iterable[str]) -> Iterator[str]:
    """One line for each problem. Values are left out, since some are secrets."""
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        sources = [origin for start, origin in origins.items() if f"{key}.".startswith(f"{start}.")]
        where = f" (from {sources[-1]})" if sources else ""
        if problem["type"] == "extra_forbidden":
            yield f"There is no setting {key}{where}.{_suggestion(key, short_keys)}"
        else:
            yield f"Setting {key}{where}: {problem['msg'].removeprefix('Value error, ').rstrip('.')}."


def _suggestion(key: str, short_keys: Iterable[str]) -> str:
    keys = [name for name, _ in walk()]
    wanted = key.lower().replace("-", "_")
    misplaced = [name for name in keys if name.rpartition(".")[2] == wanted.rpartition(".")[2]]
    close = get_close_matches(wanted, misplaced, n=1, cutoff=0) or get_close_matches(
        wanted, [*keys, *short_keys, *Settings.model_fields], n=1
    )
    return f" Did you mean {close[0]}?" if close else ""


def _section_in(annotation: Any) -> type[Options] | None:
    if get_origin(annotation) is None:
        return annotation if isinstance(annotation, type) and issubclass(annotation, Options) else None
    return next(filter(None, map(_section_in, get_args(annotation))), None)
