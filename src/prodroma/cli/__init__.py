"""The command line: arguments in, text out."""

import atexit
import errno
import gc
import io
import sys

from prodroma.errors import ProdromaError

INTERRUPTED = 130


def _is_interruption(error: BaseException | None) -> bool:
    """Ctrl+C during a kernel or an import arrives wrapped in another error."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt)
        or _is_interruption(error.__cause__ or error.__context__)
    )


def _plainly(error: BaseException) -> str | None:
    """What the user can mend. Anything else is a bug, and keeps its traceback."""
    match error:
        case ProdromaError():
            return str(error)
        case PermissionError():
            return f"{error.filename} may not be opened. Check who may read it."
        case OSError(errno=errno.ENOSPC):
            return "The disk is full. Free some space, and run the same command again."
        case OSError(errno=errno.ENAMETOOLONG):
            return f"{error.filename!s:.80}... is too long to be a file's name."
    return None


def main() -> None:
    # Searching the libraries' objects for garbage, as they load and again at exit, frees nothing.
    gc.set_threshold(1_000_000)
    gc.callbacks.append(lambda phase, details: gc.set_threshold(100_000))
    atexit.register(gc.freeze)
    # An old console cannot show Aβ42; a question mark is better than a crash.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        from prodroma.cli.commands import app

        app(prog_name="prodroma")
    except (Exception, KeyboardInterrupt) as error:
        if _is_interruption(error):
            sys.exit(INTERRUPTED)
        if (message := _plainly(error)) is None:
            raise
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(2)
