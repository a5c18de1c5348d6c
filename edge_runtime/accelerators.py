"""Whether each library can really use a GPU here. Each has its own build and its own CUDA libraries to miss."""

import ctypes
import io
import platform
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path

import onnxruntime
from onnxruntime.datasets import get_example

from edge_runtime.errors import ModelError
from edge_runtime.sessions import CUDA_PROVIDER, FATAL_ONLY, Compute, open_session


def _can_load(linux_name: str, windows_name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(windows_name if platform.system() == "Windows" else linux_name)
    except OSError:
        return None


@cache
def has_nvidia_gpu() -> bool:
    driver = _can_load("libcuda.so.1", "nvcuda.dll")
    return driver is not None and driver.cuInit(0) == 0


@cache
def gpu_problem(engine: str) -> str:
    """Why this kind of engine cannot use the GPU, or nothing if it can."""
    if engine == "llm":
        import llama_cpp

        return "" if llama_cpp.llama_supports_gpu_offload() else "llama-cpp-python was built without GPU support"
    if engine == "exported":
        return "exported translators are made for the CPU"
    if not has_nvidia_gpu():
        return "no CUDA driver or device was found"
    return _ctranslate2_problem() if engine == "seq2seq" else _onnxruntime_problem()


def _ctranslate2_problem() -> str:
    import ctranslate2

    if not ctranslate2.get_cuda_device_count():
        return "this build of CTranslate2 has no CUDA"
    return "" if _can_load("libcublas.so.12", "cublas64_12.dll") else "CTranslate2 needs cuBLAS 12, which is missing"


def _onnxruntime_problem() -> str:
    if CUDA_PROVIDER not in onnxruntime.get_available_providers():
        return "onnxruntime-gpu is not installed in place of onnxruntime"
    onnxruntime.set_default_logger_severity(FATAL_ONLY)
    with redirect_stdout(io.StringIO()):
        onnxruntime.preload_dlls()  # finds the CUDA libraries that pip installs
    try:
        providers = open_session(Path(get_example("sigmoid.onnx")), Compute(1, "cuda")).get_providers()
    except ModelError:
        providers = []
    return "" if CUDA_PROVIDER in providers else "onnxruntime-gpu cannot load its CUDA and cuDNN libraries"
