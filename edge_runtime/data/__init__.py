"""The folders of data that ship with the product, and the user's own folder."""

import csv
import os
import sys
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import platformdirs

from edge_runtime.errors import SettingsError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

TOML_VERSION = 1


def shipped(folder: Literal["models", "quantize", "cache", "device_profiles"]) -> Path:
    return Path(str(files(f"{__name__}.{folder}")))


def user_home() -> Path:
    return Path(os.environ.get("EDGE_INTERPRET_HOME") or platformdirs.user_data_dir("edge-interpreter")).expanduser()


def read_toml(path: Path) -> dict[str, Any]:
    """Read one of our TOML files. Its `version` is checked and left out; a file without one is version 1."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid UTF-8 TOML: {error}") from error
    if (version := table.pop("version", TOML_VERSION)) != TOML_VERSION:
        raise SettingsError(f"{path} has version {version!r}, and this release reads version {TOML_VERSION}")
    return table


def starter_phrases() -> dict[str, list[str]]:
    """The same sentences in each language of the starter phrasebook."""
    with (shipped("cache") / "meeting.tsv").open(encoding="utf-8", newline="") as file:
        return {lang: phrases for lang, *phrases in zip(*csv.reader(file, "excel-tab"), strict=True)}
