"""The command line: arguments in, text out."""

import io
import sys

from prodroma.errors import ProdromaError


def main() -> None:
    from prodroma.cli.commands import app

    # An old console cannot show Aβ42; a question mark is better than a crash.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        app(prog_name="prodroma")
    except ProdromaError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except PermissionError as error:
        print(f"Error: {error.filename} may not be opened. Check who may read it.", file=sys.stderr)
        sys.exit(2)
