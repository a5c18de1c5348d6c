"""Real models are fetched once and kept between runs. All speech is synthesised."""

import hashlib
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import platformdirs
import pytest
from support import ROOT, MockCloud, MockHub

from edge_runtime import Models
from edge_runtime.audio.samples import MODEL_RATE, resample
from edge_runtime.profiles import load_profile
from edge_runtime.store.catalogue import find_entry


@pytest.fixture(scope="session", autouse=True)
def home():
    """Named after the code that makes artifacts, so that no test passes on one from an older toolchain."""
    sources = sorted([*(ROOT / "edge_runtime/toolchain").rglob("*.py"), *(ROOT / "quantize").glob("*.toml")])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    folder = platformdirs.user_cache_path("edge-interpreter-tests") / digest
    for stale in folder.parent.glob("*"):
        if stale != folder:
            shutil.rmtree(stale)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGE_INTERPRET_HOME", str(folder))
        patch.setattr("edge_runtime.profiles.detect_profile", lambda: "two-core")
        yield folder


@pytest.fixture(scope="session")
def models(home):
    return Models(home)


@pytest.fixture(scope="session")
def engine(models):
    return lambda name, role=None: models.load(find_entry(name, role), load_profile("two-core")).engine


@pytest.fixture(scope="session")
def t5(engine):
    return engine("t5-small")


@pytest.fixture(scope="session")
def smol(models):
    """A real chat model, quantised by our toolchain. It is too small to translate: it shows the machinery."""
    return models.store.ensure(find_entry("HuggingFaceTB/SmolLM2-135M-Instruct", "translator"), "int8")


@pytest.fixture
def own_home(home, t5, engine, tmp_path, monkeypatch):
    """The same models, and a cache of its own."""
    engine("whisper-base")
    (tmp_path / "home").mkdir()
    (tmp_path / "home/models").symlink_to(home / "models")
    monkeypatch.setenv("EDGE_INTERPRET_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def cloud():
    with MockCloud() as server:
        yield server


@pytest.fixture(scope="session")
def speak(engine):
    """English at 16 kHz, the same every time."""

    def speak(text, pause_s=0.0):
        voice = engine("en_US-ljspeech-medium")
        samples = resample(np.concatenate(list(voice.render(voice.inputs(text, noise=False)))), voice.sample_rate)
        return np.pad(samples, (0, round(pause_s * MODEL_RATE)))

    return speak


@pytest.fixture(scope="session")
def checkpoint():
    from huggingface_hub import snapshot_download

    patterns = ["*.json", "*.safetensors", "*.model", "*.txt"]
    return lambda repo: Path(snapshot_download(repo, allow_patterns=patterns))


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """An empty home, and a hub on loopback in place of the real one."""
    with MockHub() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("EDGE_INTERPRET_HOME", str(tmp_path / "home"))
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        yield server


@pytest.fixture(scope="session")
def tiny_marian(tmp_path_factory):
    from tiny_models import train_marian

    return train_marian(tmp_path_factory.mktemp("marian"))


@pytest.fixture(scope="session")
def tiny_bart(tmp_path_factory):
    from tiny_models import train_bart

    return train_bart(tmp_path_factory.mktemp("bart"))


@pytest.fixture
def virtual_devices(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:  # short, since it will hold a socket
        socket = Path(folder, "pulse/native")
        monkeypatch.setenv("XDG_RUNTIME_DIR", folder)
        for name, value in {"SERVER": f"unix:{socket}", "SOURCE": "mic.monitor", "SINK": "speaker"}.items():
            monkeypatch.setenv(f"PULSE_{name}", value)
        modules = [f"module-null-sink sink_name={name} norewinds=1" for name in ("mic", "speaker")]
        modules.append("module-native-protocol-unix auth-anonymous=1")
        command = ["pulseaudio", "-n", "--exit-idle-time=-1", *(f"--load={module}" for module in modules)]
        with subprocess.Popen(command, env=os.environ | {"HOME": folder}, stderr=subprocess.DEVNULL) as server:
            while not socket.exists():
                assert server.poll() is None
                time.sleep(0.05)
            yield
            server.terminate()
