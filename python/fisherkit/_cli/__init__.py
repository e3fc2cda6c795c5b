"""The ``fisherkit`` command."""

import os
import sys
from collections.abc import Sequence

from .._metrics.formatting import escape_control_characters
from .arguments import parse_arguments
from .evaluate import run_evaluate
lazy from .score import run_score
lazy from .score_arguments import parse_score_arguments

_INTERRUPTED_STATUS = 130  # 128 + SIGINT, as shells report it


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else list(argv)
    try:
        if argv[:1] == ["score"]:
            run_score(parse_score_arguments(argv[1:]))
        else:
            output = run_evaluate(parse_arguments(argv))
            encoding = sys.stdout.encoding or "utf-8"  # may not be able to encode every name
            print(output.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # redirect stdout, or the flush at exit would raise it again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
        print(f"fisherkit: {escape_control_characters(_format_error(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED_STATUS
    return 0


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__
