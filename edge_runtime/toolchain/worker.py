"""The toolchain's process. It reads a job as JSON, and answers in lines of `step`, `error` or `refused`, tab, text."""

import json
import sys

from edge_runtime import extras
from edge_runtime.errors import InterpreterError, ModelRefusedError
from edge_runtime.store.catalogue import Entry
from edge_runtime.toolchain.build import build
from edge_runtime.toolchain.job import Job


def _tell(text: str, kind: str = "step") -> None:
    sys.stdout.buffer.write(f"\n{kind}\t{' '.join(text.split())}\n".encode())
    sys.stdout.flush()


def main() -> int:
    fields = json.load(sys.stdin)
    job = Job(**fields | {"entry": Entry(**fields["entry"])})
    try:
        if job.distillation:
            extras.require("toolchain")
            from edge_runtime.toolchain.distill.student import distil

            distil(job, _tell).seal()
        else:
            build(job, _tell).seal()
    except InterpreterError as error:
        _tell(f"{job.entry.name}: {error}", "refused" if isinstance(error, ModelRefusedError) else "error")
    except OSError as error:
        _tell(f"cannot convert {job.entry.name}: {error.strerror or error}", "error")
    else:
        return 0
    return 1
