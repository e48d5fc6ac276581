"""Reading a YAML file into a strict pydantic model, with errors that name the line or the key."""

import difflib
import os
import re
from collections.abc import Hashable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    PlainSerializer,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_core import ErrorDetails

from crosscam.common.urls import redact_url
from crosscam.errors import CrosscamError

_MAX_MAGNITUDE = 9e15
"""A longer duration, in seconds, overflows Redis's expiry times."""
_NO_BREAK_SEPARATOR = re.compile(r"(?<![^\s:,-])\xa0|\xa0(?![^\s#])")
"""A no-break space as indentation or next to YAML syntax, as in text that is copied from a web page."""
_SYNTAX_HINTS = {r"character '\t'": "use spaces, not tabs", "character '`'": "remove the Markdown code fence"}
_MESSAGES_BY_ERROR_TYPE = {
    "missing": "this key is required",
    "model_type": "expected a mapping of keys to values",
    "list_type": "expected a list, such as [a, b]",
    "tuple_type": "expected a list, such as [a, b]",
}


class Settings(BaseModel):
    """An immutable model that rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @field_validator("*", mode="before")
    @classmethod
    def _normalise_value(cls, value: object, info: ValidationInfo) -> object:
        """Accept a keyword in any letter case, and a section or list whose entries are all commented out."""
        field = cls.model_fields[str(info.field_name)]
        if value is None and (isinstance(field.default, Settings) or field.default == ()):
            return field.default
        if isinstance(value, str) and get_origin(field.annotation) is Literal:
            return value.lower() if value.lower() in get_args(field.annotation) else value
        return value

    @field_validator("*")
    @classmethod
    def _check_magnitude(cls, value: object) -> object:
        if isinstance(value, float) and abs(value) > _MAX_MAGNITUDE:
            raise ValueError(f"expected a number of at most {_MAX_MAGNITUDE:g}")
        return value


Model = TypeVar("Model", bound=Settings)


def resolve_relative_path(path: Path, info: ValidationInfo) -> Path:
    """Resolve `path` against the directory of the file that is being read."""
    return (info.context or Path()) / path.expanduser()


RelativePath = Annotated[
    Path, AfterValidator(resolve_relative_path), PlainSerializer(os.path.abspath, str, when_used="json")
]


class _StringScalarLoader(yaml.SafeLoader):
    """Loads scalars as strings for the model to convert, so that a camera named `no` or `010` keeps its name."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first_character: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first_character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, content: bytes) -> None:
        super().__init__(content)  # detects the encoding, and decodes all of `content` into `buffer`
        self.buffer = _NO_BREAK_SEPARATOR.sub(" ", self.buffer)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen_keys = set()
        for key, _ in node.value:
            if str(key.value) in seen_keys:
                problem = f"duplicate key '{redact_url(str(key.value))}'"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen_keys.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_settings(path: Path, model: type[Model]) -> Model:
    """Read and validate the file at `path`. Error messages omit its values, which may contain a password."""
    try:
        content = yaml.load(path.read_bytes(), _StringScalarLoader)
    except OSError as error:
        raise CrosscamError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hints = "".join(f"; {hint}" for symptom, hint in _SYNTAX_HINTS.items() if symptom in str(error.problem))
        raise CrosscamError(f"{path}{line}: {error.problem}{hints}") from None
    except yaml.YAMLError:
        raise CrosscamError(f"{path} is not text in UTF-8 or UTF-16") from None
    return validate_settings({} if content is None else content, model, origin=str(path), base_directory=path.parent)


def validate_settings(content: object, model: type[Model], origin: str, base_directory: Path = Path()) -> Model:
    """Return `content` as a `model`, or raise a CrosscamError whose message starts with `origin`."""
    try:
        return model.model_validate(content, context=base_directory)
    except ValidationError as error:
        messages = "; ".join(_describe_error(details, model) for details in error.errors())
        raise CrosscamError(f"{origin}: {messages}") from None


def _describe_error(details: ErrorDetails, model: type[Settings]) -> str:
    key_path = ".".join(redact_url(str(key)) for key in details["loc"])
    if details["type"] == "extra_forbidden":
        schema = model.model_json_schema()
        definitions = (schema, *schema.get("$defs", {}).values())
        known_keys = {key for definition in definitions for key in definition.get("properties", ())}
        suggestions = difflib.get_close_matches(str(details["loc"][-1]).lower(), known_keys, n=1)
        return f"unknown key '{key_path}'" + (f" (did you mean '{suggestions[0]}'?)" if suggestions else "")
    message = _MESSAGES_BY_ERROR_TYPE.get(details["type"], details["msg"].removeprefix("Value error, "))
    return (f"{key_path}: " if key_path else "") + ("the value is empty" if details["input"] is None else message)
