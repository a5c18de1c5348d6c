"""Reads the weights of a Hugging Face checkpoint with no torch, one tensor at a time."""

import collections
import json
import pickle
import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from edge_runtime.errors import ModelError
from edge_runtime.toolchain.pruning import PRUNING, Pruning

Floats = NDArray[np.float32]
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGE_TYPES = {
    "FloatStorage": np.float32,
    "HalfStorage": np.float16,
    "BFloat16Storage": ml_dtypes.bfloat16,
    "DoubleStorage": np.float64,
    "LongStorage": np.int64,
    "IntStorage": np.int32,
    "BoolStorage": np.bool_,
    "ByteStorage": np.uint8,
}


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except OSError as error:
        raise ModelError(f"cannot read the checkpoint's {path.name}: {error.strerror}") from error
    except (TypeError, ValueError) as error:
        raise ModelError(f"the checkpoint's {path.name} is not a JSON object") from error


class Checkpoint(Mapping[str, Floats]):
    """Tensors by name, as float32. Each is read when asked for and not kept, so memory stays near one tensor."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config = read_json(folder / "config.json")
        self.pruning = Pruning(**self.read_json(PRUNING, required=False))
        self._readers: dict[str, Callable[[], np.ndarray]] = {}
        files = sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))
        if not files:
            raise ModelError(f"{folder} holds neither model.safetensors nor pytorch_model.bin")
        for path in files:
            try:
                self._readers |= _index_safetensors(path) if path.suffix == ".safetensors" else index_pickle(path)
            except (SafetensorError, pickle.UnpicklingError, zipfile.BadZipFile, EOFError, struct.error) as error:
                raise ModelError(f"cannot read {path.name}: {error}") from error

    def read_json(self, name: str, *, required: bool = True) -> dict[str, Any]:
        return read_json(self.folder / name) if required or (self.folder / name).exists() else {}

    def first(self, *names: str) -> Floats:
        """A tied weight is saved under only one of its names."""
        return self[next((name for name in names if name in self), names[0])]

    def __getitem__(self, name: str) -> Floats:
        if name not in self._readers:
            raise ModelError(f"the checkpoint has no tensor {name}")
        return np.ascontiguousarray(self.pruning.trim(name, self._readers[name]()), np.float32)

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


def _index_safetensors(path: Path) -> dict[str, Callable[[], np.ndarray]]:
    def read(name: str) -> np.ndarray:
        with safe_open(path, "numpy") as file:  # opened afresh, or the pages of every tensor read would stay mapped
            return np.asarray(file.get_tensor(name))

    with safe_open(path, "numpy") as file:
        return {name: partial(read, name) for name in list(file.keys())}


@dataclass(frozen=True)
class _View:
    storage: tuple[str, np.dtype]
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def read(self, read_storage: Callable[[str], bytes]) -> np.ndarray:
        key, dtype = self.storage
        strides = [stride * dtype.itemsize for stride in self.strides]
        try:  # unlike as_strided, this refuses a view that leaves its storage
            return np.ndarray(self.shape, dtype, read_storage(key), self.offset * dtype.itemsize, strides)
        except (TypeError, ValueError) as error:
            raise ModelError(f"a tensor lies outside its storage in the checkpoint: {error}") from error


class _TensorUnpickler(pickle.Unpickler):
    """Builds descriptions of tensors and nothing else: no name in the file is ever imported."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.dtypes: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda storage, offset, shape, strides, *_: _View(storage, offset, shape, strides)
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda view, *_: view
        if module == "torch" and name in _STORAGE_TYPES:
            return np.dtype(_STORAGE_TYPES[name])
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and only plain tensors are read")

    def persistent_load(self, saved: Any) -> tuple[str, np.dtype]:
        _, dtype, key, *_ = saved
        self.dtypes[key] = dtype
        return key, dtype


def index_pickle(path: Path, within: str = "") -> dict[str, Callable[[], np.ndarray]]:
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    views, read_storage = _open_zip(path) if is_zip else _open_legacy(path)
    views = views[within] if within else views
    return {name: partial(view.read, read_storage) for name, view in views.items() if isinstance(view, _View)}


def _open_zip(path: Path) -> tuple[dict[str, Any], Callable[[str], bytes]]:
    with zipfile.ZipFile(path) as archive:
        root = archive.namelist()[0].partition("/")[0]
        with archive.open(f"{root}/data.pkl") as file:
            views = _TensorUnpickler(file).load()

    def read_storage(key: str) -> bytes:
        with zipfile.ZipFile(path) as archive:
            return archive.read(f"{root}/data/{key}")

    return views, read_storage


def _open_legacy(path: Path) -> tuple[dict[str, Any], Callable[[str], bytes]]:
    """Before torch 1.6: five pickles, then each storage as an element count and its bytes."""
    extents = {}
    with path.open("rb") as file:
        if _TensorUnpickler(file).load() != _LEGACY_MAGIC:
            raise pickle.UnpicklingError("it is not a torch checkpoint")
        for _ in ("protocol version", "system information"):
            _TensorUnpickler(file).load()
        unpickler = _TensorUnpickler(file)
        views = unpickler.load()
        for key in _TensorUnpickler(file).load():
            size = struct.unpack("<q", file.read(8))[0] * unpickler.dtypes[key].itemsize
            extents[key] = (file.tell(), size)
            file.seek(size, 1)

    def read_storage(key: str) -> bytes:
        with path.open("rb") as file:
            file.seek(extents[key][0])
            return file.read(extents[key][1])

    return views, read_storage
