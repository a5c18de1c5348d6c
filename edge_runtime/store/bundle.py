"""A bundle: one tar file that carries artifacts, and perhaps wheels, to a device with no network."""

import io
import json
import re
import shutil
import tarfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from edge_runtime.errors import InputError
from edge_runtime.store.artifact import Artifact
from edge_runtime.store.install import Store, move_into_place

FORMAT_VERSION = 1
_INDEX = "bundle.json"
_NAME = r"\w[\w.+-]*"
_MEMBER = re.compile(f"{re.escape(_INDEX)}|wheels/{_NAME}|models/(?P<model>{_NAME})/(?P<file>{_NAME})")
_MAX_MEMBERS, _MAX_INDEX_BYTES = 10_000, 1 << 20


def write_bundle(store: Store, path: Path, artifacts: Iterable[Artifact], wheels: Iterable[Path] = ()) -> None:
    folders = sorted({artifact.folder for artifact in artifacts})
    index = json.dumps({"format": FORMAT_VERSION, "models": [folder.name for folder in folders]}).encode()
    with store.staging(path) as scratch:
        with tarfile.open(scratch / "bundle", "w", dereference=True) as bundle:
            header = tarfile.TarInfo(_INDEX)
            header.size = len(index)
            bundle.addfile(header, io.BytesIO(index))
            members = {f"models/{folder.name}/{file.name}": file for folder in folders for file in folder.iterdir()}
            for name, file in sorted((members | {f"wheels/{wheel.name}": wheel for wheel in wheels}).items()):
                bundle.add(file, name, filter=_without_owner)
        (scratch / "bundle").replace(path)


def _without_owner(header: tarfile.TarInfo) -> tarfile.TarInfo:
    header.uid = header.gid = 0
    header.uname = header.gname = ""
    return header


def import_bundle(store: Store, path: Path) -> list[Artifact]:
    """Every name is checked before anything is written, and every artifact before it takes another's place."""
    try:
        with tarfile.open(path, "r:") as bundle:
            return [_install(store, bundle, name, files) for name, files in _models_in(bundle).items()]
    except (tarfile.TarError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a whole bundle: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _models_in(bundle: tarfile.TarFile) -> dict[str, dict[str, tarfile.TarInfo]]:
    models: dict[str, dict[str, tarfile.TarInfo]] = defaultdict(dict)
    for count, member in enumerate(bundle):
        match = _MEMBER.fullmatch(member.name)
        if match is None or not member.isfile() or member.issparse():
            raise ValueError(f"{member.name!r} is not a plain file inside its folder")
        if count > _MAX_MEMBERS:
            raise ValueError(f"it has more than {_MAX_MEMBERS} files")
        if match["model"]:
            models[match["model"]][match["file"]] = member
    index = json.loads(_open(bundle, bundle.getmember(_INDEX)).read(_MAX_INDEX_BYTES))
    if index["format"] > FORMAT_VERSION:
        raise ValueError(f"it has format {index['format']}; upgrade edge-interpreter to open it")
    if missing := set(index["models"]) - set(models):
        raise ValueError(f"it lacks {', '.join(sorted(missing))}")
    return models


def _open(bundle: tarfile.TarFile, member: tarfile.TarInfo) -> io.BufferedIOBase:
    file = bundle.extractfile(member)
    assert isinstance(file, io.BufferedIOBase)
    return file


def _install(store: Store, bundle: tarfile.TarFile, name: str, files: dict[str, tarfile.TarInfo]) -> Artifact:
    with store.staging(store.folder / name) as scratch:
        (folder := scratch / name).mkdir()
        for file, member in files.items():
            with (folder / file).open("wb") as copy:
                shutil.copyfileobj(_open(bundle, member), copy)
        Artifact.open(folder)
        return move_into_place(folder, store.folder / name)
