"""The toolchain's process. It reads a job as JSON, and answers in lines of `step`, `error` or `refused`, tab, text."""

import json
import sys

from edge_runtime.errors import InterpreterError, ModelRefusedError
from edge_runtime.toolchain.build import Job, build


def _tell(kind: str, text: str) -> None:
    sys.stdout.buffer.write(f"\n{kind}\t{' '.join(text.split())}\n".encode())
    sys.stdout.flush()


def main() -> int:
    job = Job(**json.load(sys.stdin))
    try:
        build(job, lambda step: _tell("step", step))
    except InterpreterError as error:
        _tell("refused" if isinstance(error, ModelRefusedError) else "error", f"{job.name}: {error}")
    except OSError as error:
        _tell("error", f"cannot convert {job.name}: {error.strerror or error}")
    else:
        return 0
    return 1
