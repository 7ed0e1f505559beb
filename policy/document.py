"""Read a settings file, or say what is wrong with it and where."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from policy.errors import Code, Refusal
from policy.settings import Document
from policy.text import nearest
from policy.units import MIB

MAX_BYTES = MIB
MAX_DEPTH = 16
_STRINGS_AND_COMMENTS = (
    r'''"""(?:[^"\\]|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]|\\.)*+"?|'''
    + r"'''(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*"
)
_EXPECTED = {"tuple_type": "expected a list, in square brackets", "model_type": "expected a table"}


def decode(data: bytes, source: str) -> str:
    if len(data) > MAX_BYTES:
        raise Refusal(Code.SETTINGS_TOO_LARGE, f"{source} is larger than 1 MiB", hint="make it smaller")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Refusal(Code.SETTINGS_INVALID, f"{source} is not UTF-8 text", hint="save it as UTF-8") from None


def parse(text: str, source: str) -> Document:
    # Before tomllib sees it: deep brackets overflow its stack, and long dotted keys take quadratic time.
    bare = re.sub(_STRINGS_AND_COMMENTS, "", text, flags=re.DOTALL)
    depths = accumulate(1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", bare))
    if max(depths, default=0) > MAX_DEPTH or re.search(rf"(?:\.[^.=,\n]*+){{{MAX_DEPTH}}}", bare):
        raise Refusal(
            Code.SETTINGS_TOO_LARGE, f"{source} nests deeper than {MAX_DEPTH} levels", hint="flatten it"
        )
    try:
        return validate(tomllib.loads(text), source)
    except ValueError as error:
        hint = 'correct that line; text goes in straight quotes, as in `timeout = "10m"`'
        raise Refusal(Code.SETTINGS_INVALID, f"{source} is not TOML: {error}", hint=hint) from None


def validate(data: Mapping[str, Any], source: str) -> Document:
    try:
        return Document.model_validate(data) if data else Document.model_construct()
    except ValidationError as failure:
        errors = failure.errors()
    # A misspelt key also shows as a missing one, and the spelling is the cause.
    error = next((error for error in errors if error["type"] == "extra_forbidden"), errors[0])
    path = [part for part in error["loc"] if isinstance(part, str) and "[" not in part]
    key, given = ".".join(path)[:200], error["input"]
    if error["type"] == "extra_forbidden":
        problem, near = "is not a setting", _near_keys(path)
    elif error["type"] == "missing":
        problem, near = "is missing", []
    else:
        reason = _EXPECTED.get(error["type"], error["msg"].removeprefix("Value error, "))
        shown = "is wrong" if isinstance(given, dict) or "secrets" in path else f"cannot be {given!r:.80}"
        problem = f"{shown}: {reason[0].lower()}{reason[1:]}"
        choices = re.findall(r"'([^']+)'", str(error.get("ctx", {}).get("expected", "")))
        near = nearest(given[:100].lower(), choices) if isinstance(given, str) else []
    hint = (
        f"did you mean `{near[0]}`?" if near else "correct it; `govern config schema` describes every setting"
    )
    raise Refusal(Code.SETTINGS_INVALID, f"{source}: `{key}` {problem}", hint=hint)


def _near_keys(path: list[str]) -> list[str]:
    """Its siblings first; then, for a key in the wrong table, where it belongs."""
    model: type[BaseModel] = Document
    for part in path[:-1]:
        model = _tables(model).get(part, model)
    word = path[-1][:100].lower()
    elsewhere = [key for key in _keys(Document) if key.rpartition(".")[2] == word]
    return nearest(word, (field.alias or name for name, field in model.model_fields.items())) or elsewhere


def _tables(model: type[BaseModel]) -> dict[str, type[BaseModel]]:
    return {
        name: kind
        for name, field in model.model_fields.items()
        for kind in (field.annotation, *get_args(field.annotation))
        if isinstance(kind, type) and issubclass(kind, BaseModel)
    }


def _keys(model: type[BaseModel]) -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield field.alias or name
        if field.default_factory and name in _tables(model):
            yield from (f"{name}.{key}" for key in _keys(_tables(model)[name]))
