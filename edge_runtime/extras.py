"""Optional parts of the install."""

from importlib.util import find_spec

from edge_runtime.errors import ModelError

_MODULES = {
    "server": ("fastapi", "uvicorn", "redis", "segno", "prometheus_client", "psutil", "python_multipart"),
    "eval": ("omnisteval", "jiwer", "matplotlib", "psutil", "whisper_normalizer"),
    "llm": ("llama_cpp", "gguf"),
    "toolchain": ("torch", "transformers", "optimum"),
}


def has(extra: str) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def require(extra: str) -> None:
    if not has(extra):
        raise ModelError(
            f"this needs the {extra} extra (`scripts/setup {extra}`, or install edge-interpreter[{extra}])"
        )
