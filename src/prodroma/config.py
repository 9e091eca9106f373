"""Strict options, and the TOML that users write them in. Errors name the key and the mend."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

import tomli_w
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from prodroma.errors import StudyError, concerning, nearest

Checked = TypeVar("Checked", bound=BaseModel)
MOST_BYTES = 1 << 20
MOST_KEY_PARTS = 100
# The parser's time and memory grow with the square of a dotted key's length.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
_ENDLESS_KEY = re.compile(rf"(?m)(?:^|[{{,\[])(?:{_KEY_PART}){{{MOST_KEY_PARTS}}}")
_TYPESET = str.maketrans("−–\u00a0\u2009\u202f", "--   ")


class Strict(BaseModel):
    """An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Listed = BeforeValidator(_listed)


def _keys(annotation: Any, found: dict[str, str], section: str = "") -> dict[str, str]:
    """Every key of the schema, with the table that it belongs in."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name in annotation.model_fields:
            found.setdefault(name, section)
        for name, field in annotation.model_fields.items():
            _keys(field.annotation, found, section or name)
    for argument in get_args(annotation):
        _keys(argument, found, section)
    return found


def check(schema: type[Checked], stated: Mapping[str, Any], source: str) -> Checked:
    try:
        return schema.model_validate(stated)
    except ValidationError as error:
        problems = error.errors()
    first = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    # Pydantic adds the name of each type that a union tried.
    path: list[str] = []
    at = stated
    for step in first["loc"]:
        if isinstance(at, Mapping) and (step in at or first["type"] == "missing"):
            path.append(str(step))
            at = at.get(str(step), {})
    with concerning(".".join(path) or None):
        raise _refusal(schema, source, path, at, [first, *problems])


def _refusal(
    schema: type[BaseModel], source: str, path: list[str], at: Any, problems: list[Any]
) -> StudyError:
    """For the first of the problems, where the value `at` stands at `path`."""
    first, key = problems[0], ".".join(path)
    if first["type"] == "extra_forbidden":
        keys, word = _keys(schema, {}), str(first["loc"][-1])
        home = f"under [{keys[word]}]" if keys.get(word) else "above the first [table]"
        return StudyError(
            f"{source}: unknown key "
            f"{key!r}.{f' It belongs {home}.' if word in keys else nearest(word, keys)}"
        )
    if first["type"] == "missing":
        return StudyError(f"{source}: the key {key!r} is needed.")
    alike = (
        [p for p in problems if [str(step) for step in p["loc"][: len(path)]] == path]
        if path
        else [first]
    )
    wanted = dict.fromkeys(
        p["msg"]
        .removeprefix("Value error, ")
        .removeprefix("Input should be ")
        .replace("a valid tuple", "a list, such as [1, 2]")
        for p in alike
    )
    if not path or first["type"] == "value_error":
        return StudyError(f"{source}: {f'{key}: ' if key else ''}{next(iter(wanted))}.")
    if not first["msg"].startswith("Input should be "):
        return StudyError(f"{source}: {key} is {at!r:.80}. {first['msg']}.")
    return StudyError(f"{source}: {key} is {at!r:.80}, but should be {', or '.join(wanted)}.")


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge key by key; a value of `None` changes nothing."""
    result = dict(base)
    for key, value in changes.items():
        if isinstance(value, Mapping):
            inner = merged(result[key] if isinstance(result.get(key), Mapping) else {}, value)
            result |= {key: inner} if inner or not value else {}
        elif value is not None:
            result[key] = value
    return result


def parse_settings(lines: Iterable[str]) -> dict[str, Any]:
    """From `table.key=value`, as in a study file; plain text needs no quotes."""
    settings: dict[str, Any] = {}
    for line in lines:
        key, equals, text = line.partition("=")
        for value in (text, tomli_w.dumps({"v": text.strip()})[4:]):
            try:
                settings = merged(settings, tomllib.loads(f"{key}{equals}{value}"))
                break
            except (ValueError, RecursionError):
                continue
        else:
            raise StudyError(
                f"--set {line!r}: write a key and its value, as in validation.repeats=20."
            )
    return settings


def _refuse_decimal_comma(path: Path, text: str, error: ValueError) -> None:
    place = re.search(r"line (\d+)", str(error))
    number = int(place[1]) if place else text.count("\n") + 1
    if found := re.search(r"=\s*([-+−–]?\d+,\d+)", text.split("\n")[number - 1]):
        raise StudyError(
            f"{path}, line {number}: {found[1]} has a decimal comma. Write "
            f"{found[1].replace(',', '.')}, and no mark between thousands."
        ) from None


def read_toml(path: Path, is_pasted: bool = False) -> dict[str, Any]:
    """Figures that are pasted from a paper bring its minus signs and spaces with them."""
    if not path.is_file():
        raise StudyError(
            f"{path} does not exist. 'prodroma init' or 'prodroma fit' writes a study file."
        )
    if path.stat().st_size > MOST_BYTES:
        raise StudyError(f"{path} is larger than 1 MiB, the limit for such a file. Is it the data?")
    try:
        text = path.read_text("utf-8-sig")
        if _ENDLESS_KEY.search(text):
            raise ValueError(f"a key has more than {MOST_KEY_PARTS} parts")
        return tomllib.loads(text.translate(_TYPESET) if is_pasted else text)
    except UnicodeError:
        raise StudyError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError, OSError) as error:
        if isinstance(error, tomllib.TOMLDecodeError):
            _refuse_decimal_comma(path, text, error)
        raise StudyError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, and a Windows path "
            "single ones. Retype any spaces that were pasted from a page."
        ) from None


def path_from(folder: Path, target: Path) -> str:
    """Relative where it can be, so that a project can be moved whole."""
    target, folder = target.resolve(), folder.resolve()
    return Path(
        os.path.relpath(target, folder) if target.anchor == folder.anchor else target
    ).as_posix()


def to_toml(stated: Mapping[str, Any], comments: Iterable[str] = ()) -> bytes:
    heading = "".join(f"# {' '.join(comment.split())}\n" for comment in comments)
    return "\n".join(filter(None, [heading, tomli_w.dumps(stated)])).encode()


def heading_of(text: str) -> list[str]:
    """The comments that open a file, as `to_toml` writes them."""
    return [line[2:] for line in text.partition("\n\n")[0].splitlines() if line.startswith("# ")]
