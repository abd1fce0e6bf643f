"""The `edgeling` command. Only `export`, and the options that name a model, import torch."""

import sys

from ..errors import EdgelingError
from .streams import discard, open_closed_streams, tell

CHECK_FAILED, REFUSED = 1, 2
INTERRUPTED = 130  # As a shell reports a program that Ctrl-C has ended.


def main() -> None:
    """Each command reports its own errors. These are the ones around it: at start-up, and in `--help`."""
    open_closed_streams()
    try:
        try:
            from .app import app

            app(prog_name="edgeling")
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        discard(sys.stdout)
    except ModuleNotFoundError as error:
        tell(f"error: the commands need the package {error.name}. Run: pip install typer pillow xxhash flatbuffers")
        sys.exit(REFUSED)
    except (OSError, MemoryError, EdgelingError) as error:
        discard(sys.stdout)
        tell(f"error: {getattr(error, 'strerror', None) or str(error) or 'out of memory'}")
        sys.exit(REFUSED)
