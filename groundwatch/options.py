"""The base of each part's settings."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T")


def _split_commas(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


CommaList = Annotated[list[T], BeforeValidator(_split_commas)]
"""A list that flags and variables may write as `a,b`."""
Fraction = Annotated[float, Field(ge=0, le=1)]


class Options(BaseModel):
    """A section of the settings. Each field's docstring becomes its line in the reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)
