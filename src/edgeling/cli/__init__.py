"""The `edgeling` command. Only `export`, and the options that name a model, import torch."""

import sys


def main() -> None:
    try:
        from .app import app
    except ModuleNotFoundError as error:
        print(f"error: the commands need the package {error.name}. Run: pip install typer pillow", file=sys.stderr)
        sys.exit(2)
    app(prog_name="edgeling")
