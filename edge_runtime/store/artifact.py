"""An artifact: a folder of converted files, and the manifest that says what they are."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from edge_runtime.errors import ModelError

MANIFEST = "manifest.json"
FORMAT_VERSION = 1


class NewerFormatError(ModelError):
    """The artifact is not damaged, so it must not be replaced."""


@dataclass(frozen=True, slots=True)
class Manifest:
    name: str
    role: str
    engine: str
    precision: str
    source: str
    revision: str
    licence: str
    recipe: dict[str, Any]
    details: dict[str, Any]  # what the engine needs to know
    report: dict[str, Any] = field(default_factory=dict)
    sha256: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Artifact:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path, *, verify: bool = True) -> "Artifact":
        try:
            fields = json.loads((folder / MANIFEST).read_bytes())
            if (version := fields.pop("format")) > FORMAT_VERSION:
                raise NewerFormatError(f"{folder} has format {version}; upgrade edge-interpreter to open it")
            manifest = Manifest(**fields)
            for name, expected in manifest.sha256.items():
                if name != Path(name).name or (verify and _sha256(folder / name) != expected):
                    raise ValueError(f"{name} is not what the manifest says")
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise ModelError(f"the model in {folder} is damaged: {error}") from error
        return cls(folder, manifest)

    def seal(self) -> None:
        """Write the manifest, with a hash of every file that is in the folder now."""
        hashes = {path.name: _sha256(path) for path in sorted(self.folder.iterdir()) if path.name != MANIFEST}
        fields = {"format": FORMAT_VERSION} | asdict(self.manifest) | {"sha256": hashes}
        (self.folder / MANIFEST).write_text(json.dumps(fields, indent=1, ensure_ascii=False), encoding="utf-8")

    def size_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.folder.iterdir())


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
