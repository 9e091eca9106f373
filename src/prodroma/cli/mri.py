"""The `mri` commands."""

import typer

app = typer.Typer(help="From T1 scans to volumes and grades.", no_args_is_help=True)
