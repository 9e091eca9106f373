"""Reading and writing study files, and the other files that users write in TOML."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from prodroma.errors import StudyError

MOST_BYTES = 1 << 20
MOST_KEY_PARTS = 100
# The parser's time and memory grow with the square of a dotted key's length.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
_ENDLESS_KEY = re.compile(rf"(?m)(?:^|[{{,\[])(?:{_KEY_PART}){{{MOST_KEY_PARTS}}}")
_TYPESET = str.maketrans("−–\u00a0\u2009\u202f", "--   ")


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
    return (heading + "\n" * bool(heading) + tomli_w.dumps(stated)).encode()


def heading_of(text: str) -> list[str]:
    """The comments that open a file, as `to_toml` writes them."""
    return [line[2:] for line in text.partition("\n\n")[0].splitlines() if line.startswith("# ")]
