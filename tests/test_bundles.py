import io
import os
import shutil
import subprocess
import tarfile

import pytest
from support import COMMAND, cli, error_of, json_events, write_wav

from edge_runtime.store.install import Store

REPO = "Helsinki-NLP/opus-mt-en-zh"


@pytest.fixture
def bundle(models, hub, tiny_marian, tmp_path, home, monkeypatch):
    """Made on a machine that has whisper-base, with a hub that serves the translator and refuses the rest."""
    shutil.copytree(home / "models/whisper-base-int8", Store().folder / "whisper-base-int8", copy_function=os.link)
    hub.repos[REPO] = tiny_marian
    cli("models", "export", tmp_path / "kit.tar", "--from", "en", "--to", "zh", "--profile", "two-core")
    monkeypatch.setenv("EDGE_INTERPRET_HOME", str(tmp_path / "device"))
    return tmp_path / "kit.tar"


@pytest.fixture(autouse=True)
def _with_base_installed(engine):
    engine("whisper-base")


def test_a_bundle_is_all_that_first_speech_needs_with_no_network(speak, bundle, hub, tmp_path):
    hub.shutdown()
    hub.server_close()
    cli("models", "import", bundle)
    assert [line.split()[0] for line in cli("models", "list", "--installed").stdout.splitlines()[1:]] == [
        "whisper-base",
        "opus-mt-en-zh",
    ]
    talk = write_wav(tmp_path / "talk.wav", speak("Please speak more slowly."))
    # Where the system allows it, the process gets no network at all.
    isolate = ["unshare", "--map-root-user", "--net"]
    isolate = isolate if shutil.which("unshare") and subprocess.call([*isolate, "true"]) == 0 else []
    arguments = [
        "run",
        talk,
        "--from",
        "en",
        "--to",
        "zh",
        "--profile",
        "two-core",
        "--out",
        tmp_path / "a.wav",
        "--json",
    ]
    events = json_events(subprocess.check_output([*isolate, *COMMAND, *arguments]).decode())
    assert "".join(event["text"] for event in events if event["type"] == "speech") == "请说慢一点。"
    assert "removed opus-mt-en-zh-int8" in cli("models", "remove", "opus-mt-en-zh").stdout
    assert [artifact.manifest.name for artifact in Store().installed()] == ["whisper-base"]


def test_a_damaged_bundle_leaves_what_was_installed(bundle):
    cli("models", "import", bundle)
    before, data = Store().installed(), bundle.read_bytes()
    bundle.write_bytes(data[: len(data) // 2])
    assert "not a whole bundle" in error_of("models", "import", bundle)
    bundle.write_bytes(data[: len(data) // 2] + b"oops" + data[len(data) // 2 + 4 :])
    assert "damaged" in error_of("models", "import", bundle)
    assert Store().installed() == before


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("../escaped", tarfile.REGTYPE),
        ("/tmp/escaped", tarfile.REGTYPE),
        ("models/../escaped", tarfile.REGTYPE),
        ("models/a/..\\escaped", tarfile.REGTYPE),
        ("models/a/link", tarfile.SYMTYPE),
        ("models/a/link", tarfile.LNKTYPE),
    ],
)
def test_a_path_that_leaves_its_folder_is_refused_before_anything_is_written(hub, tmp_path, name, kind):
    with tarfile.open(tmp_path / "bad.tar", "w") as archive:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, "../../elsewhere"
        archive.addfile(tarfile.TarInfo("models/a/fine"), io.BytesIO())
        archive.addfile(member, io.BytesIO())
    assert "not a plain file inside its folder" in error_of("models", "import", tmp_path / "bad.tar")
    assert [path.name for path in tmp_path.iterdir()] == ["bad.tar"]
