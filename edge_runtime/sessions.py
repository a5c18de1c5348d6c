"""Opens and runs onnxruntime sessions within the thread budget, on the CPU or a CUDA device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from edge_runtime.errors import ModelError

Session = Any
CUDA_PROVIDER = "CUDAExecutionProvider"
# Shapes change on every call, and by default cuDNN would try out every algorithm for each new one.
_CUDA_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC", "arena_extend_strategy": "kSameAsRequested"}
FATAL_ONLY = 4  # the library prints nothing; failures are raised


@dataclass(frozen=True, slots=True)
class Compute:
    threads: int
    device: str = "cpu"
    is_batch: bool = False  # the time for all counts, and not that to the first result


def session_options(compute: Compute, *, frugal: bool = False) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = compute.threads
    options.log_severity_level = FATAL_ONLY
    options.enable_mem_pattern = False  # a pattern would be kept for every shape
    options.enable_cpu_mem_arena = not frugal  # it trades memory for speed, as packed weights do
    for key, value in {"force_spinning_stop": "1", "disable_prepacking": str(int(frugal))}.items():
        options.add_session_config_entry(f"session.{key}", value)
    return options


def open_session(graph: Path | bytes, compute: Compute, *, frugal: bool = False) -> Session:
    providers = [(CUDA_PROVIDER, _CUDA_OPTIONS)] * (compute.device == "cuda") + [("CPUExecutionProvider", {})]
    try:
        return onnxruntime.InferenceSession(
            graph, session_options(compute, frugal=frugal), providers, enable_fallback=0
        )
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise ModelError(f"cannot load {graph if isinstance(graph, Path) else 'a graph'}: {error}") from error


def lstm_gates(values: np.ndarray) -> np.ndarray:
    """PyTorch orders an LSTM's gates input, forget, cell, output; ONNX input, output, forget, cell."""
    return np.asarray(values.reshape(4, -1, *values.shape[1:])[[0, 3, 1, 2]].reshape(1, *values.shape))


def run(session: Session, feed: Mapping[str, Any], read: Sequence[str], keep: Sequence[str], device: str) -> list[Any]:
    """The outputs in `read` as arrays, then those in `keep`, which stay on the device to be fed to a later run."""
    if device == "cpu":
        return list(session.run([*read, *keep], feed))
    binding = session.io_binding()
    for name, value in feed.items():
        (binding.bind_ortvalue_input if isinstance(value, onnxruntime.OrtValue) else binding.bind_cpu_input)(
            name, value
        )
    for name in (*read, *keep):
        binding.bind_output(name, "cpu" if name in read else device)
    session.run_with_iobinding(binding)
    return [value.numpy() if index < len(read) else value for index, value in enumerate(binding.get_outputs())]
