"""The entry point: parse the call, run the command, and turn errors into one line and an exit status."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from casereel.query.formats import printable
from casereel.schema.errors import CasereelError, UsageError
from casereel_cli.arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(50_000)  # imports and rows of the catalog are no garbage, and looking for it costs a tenth
    arguments = parser().parse_args(argv)
    _prepare_process()
    module, function = arguments.command.split(".")
    try:
        status: int = getattr(import_module(f"casereel_cli.{module}"), function)(arguments)
        sys.stdout.flush()
    except CasereelError as error:
        print(printable(str(error)), file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except UnicodeEncodeError:
        print("The command holds text that is not valid in this terminal's encoding.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        resumes = " What was finished is kept, and the same command resumes." * (module != "doctor")
        print(f"Stopped.{resumes}", file=sys.stderr)
        return 130
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try to flush it again
        if isinstance(error, BrokenPipeError):  # as with `| head`
            return 0
        print(printable(f"{error.filename or 'standard output'}: {error.strerror or error}."), file=sys.stderr)
        return 1
    gc.freeze()  # the process is about to end, and collecting its libraries first takes a twentieth of a second
    return status


def _prepare_process() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", write_through=False)
    # Workers inherit this. Each has one core, and a pool of BLAS threads only slows its start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
