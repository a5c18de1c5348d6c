"""Opens onnxruntime sessions within the thread budget."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnxruntime

from edge_runtime.errors import ModelError

Session = Any
_FATAL_ONLY = 4  # the library prints nothing; failures are raised


@dataclass(frozen=True, slots=True)
class Compute:
    threads: int
    device: str = "cpu"


def open_session(path: Path, compute: Compute, **config: str) -> Session:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = compute.threads
    options.log_severity_level = _FATAL_ONLY
    options.enable_mem_pattern = False  # shapes change on every call, and each pattern would be kept
    for key, value in {"force_spinning_stop": "1", **config}.items():
        options.add_session_config_entry(f"session.{key}", value)
    try:
        return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise ModelError(f"cannot load {path}: {error}") from error
