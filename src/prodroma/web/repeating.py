"""The command that repeats a run which has no study file: an accuracy, or a validation."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from prodroma.web.history import Record

_COMMANDS = {"accuracy": ["accuracy"], "validation": ["validate", "MODEL"]}


def _settings(keys: Mapping[str, Any], table: str = "") -> Iterator[str]:
    """Lines for --set. JSON writes texts, numbers and lists of them as TOML does."""
    for key, value in keys.items():
        name = table + (key if re.fullmatch(r"\w+", key, re.ASCII) else _written(key))
        if value and isinstance(value, Mapping):
            yield from _settings(value, f"{name}.")
        elif value is not None:
            yield f"{name}={_written(value)}"


def _written(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _quoted(word: str) -> str:
    """Double quotes where they will do, since a condition's own single ones are hard to read."""
    return f'"{word}"' if "'" in word and not re.search(r'["`$\\!]', word) else shlex.quote(word)


def command_for(record: Record, own_names: Mapping[str, str]) -> str:
    """As it reads from a folder with the data, whose `own_names` are by their stored ones."""
    if record.kind not in _COMMANDS:
        return ""
    keys = dict(record.keys)
    if tables := keys.get("at_baseline"):
        tables = [tables] if isinstance(tables, str) else tables
        keys["at_baseline"] = [own_names.get(name, name) for name in tables]
    words = ["prodroma", *_COMMANDS[record.kind]]
    words += [f"./{name}" if name.startswith("-") else name for name in own_names.values()]
    for marker in keys.pop("marker", ()):
        words += ["--marker", marker]
    for option in ("outcome", "where"):
        if stated := keys.pop(option, None):
            words += [f"--{option}", stated]
    if keys.pop("recalibrate", False):
        words.append("--recalibrate")
    for line in _settings(keys):
        words += ["--set", line]
    return " ".join(map(_quoted, [*words, "-o", "results"]))
