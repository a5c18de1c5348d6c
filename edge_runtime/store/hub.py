"""Fetches checkpoints from Hugging Face, or from the mirror in `HF_ENDPOINT`."""

import hashlib
import json
import os
import re
from pathlib import Path, PurePosixPath
from urllib.parse import quote, urlsplit

import requests

from edge_runtime.errors import ModelError, ModelRefusedError
from edge_runtime.store.catalogue import Entry, engine_for
from edge_runtime.store.progress import OnProgress, Progress

_CONNECT_TIMEOUT_S, _READ_TIMEOUT_S = 5, 60
_BLOCK_BYTES = 1 << 20
_REFUSALS = (401, 403, 404, 410, 451)
_SHA256 = re.compile(r"[0-9a-f]{64}")
_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_OTHER_FILES = (
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "vocab.json",
    "merges.txt",
    "spiece.model",
    "sentencepiece.bpe.model",
    "source.spm",
    "target.spm",
)


class Download:
    """The files of one entry, all from one commit."""

    def __init__(self, entry: Entry, folder: Path, on_progress: OnProgress) -> None:
        self._entry, self._folder, self._on_progress = entry, folder, on_progress
        self._endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
        self.revision = entry.revision

    def run(self) -> Path:
        """Return the checkpoint's folder, or its file if it is one."""
        self._folder.mkdir(parents=True, exist_ok=True)
        if self._entry.file:
            if self._entry.role == "voice":
                self._fetch(f"{self._entry.file}.json")
            return self._fetch(self._entry.file)
        if not engine_for(self._fetch_json("config.json")):
            return self._folder  # the toolchain names what it supports, with no weights fetched in vain
        for name in _OTHER_FILES:
            self._fetch_if_present(name)
        weights = next(filter(self._fetch_if_present, _WEIGHT_FILES), None)
        if weights is None:
            raise ModelRefusedError(f"the hub has no weights for {self._entry.repo} in safetensors or PyTorch form")
        if weights.endswith(".json"):
            for shard in sorted(set(json.loads((self._folder / weights).read_bytes())["weight_map"].values())):
                self._fetch(shard)
        return self._folder

    def _fetch_json(self, name: str) -> dict[str, object]:
        try:
            return dict(json.loads(self._fetch(name).read_bytes()))
        except (TypeError, ValueError) as error:  # a captive portal answers 200 with its own page
            raise ModelError(f"{self._endpoint} sent something else than {self._entry.repo}'s {name}") from error

    def _fetch_if_present(self, name: str) -> bool:
        try:
            self._fetch(name)
        except ModelRefusedError:
            return False
        return True

    def _fetch(self, name: str) -> Path:
        url = f"{self._endpoint}/{self._entry.repo}/resolve/{self.revision}/{quote(name)}"
        headers = {"Accept-Encoding": "identity"}
        if token := os.environ.get("HF_TOKEN", "").strip():
            headers["Authorization"] = f"Bearer {token}"
        timeout = (_CONNECT_TIMEOUT_S, float(os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT", _READ_TIMEOUT_S)))
        path, host = self._folder / PurePosixPath(name).name, urlsplit(url).hostname
        try:
            with requests.get(url, headers=headers, stream=True, timeout=timeout) as response:
                if not response.ok:
                    kind = ModelRefusedError if response.status_code in _REFUSALS else ModelError
                    raise kind(f"{host} answered {response.status_code} for {self._entry.repo}")
                self._save(response, path)
        except requests.ConnectionError as error:
            raise ModelError(f"{host} cannot be reached") from error
        except requests.RequestException as error:
            raise ModelError(f"the download of {path.name} from {host} failed ({type(error).__name__})") from error
        return path

    def _save(self, response: requests.Response, path: Path) -> None:
        digest, total_bytes = hashlib.sha256(), int(response.headers.get("Content-Length", 0))
        with path.open("wb") as file:
            for block in response.iter_content(_BLOCK_BYTES):
                file.write(block)
                digest.update(block)
                self._on_progress(Progress(self._entry.name, f"downloading {path.name}", file.tell(), total_bytes))
        from_hub = [*response.history, response][0].headers  # a content network's own ETag is another kind of hash
        self.revision = from_hub.get("X-Repo-Commit", self.revision)
        expected = _SHA256.fullmatch(from_hub.get("X-Linked-ETag", from_hub.get("ETag", "")).strip('"'))
        if expected and expected.group() != digest.hexdigest():
            raise ModelError(f"{path.name} was damaged on its way from the hub")
