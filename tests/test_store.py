"""First use, against a hub on loopback."""

import json
import subprocess

import psutil
import pytest
from support import COMMAND, cli, error_of

from edge_runtime import Interpreter, ModelError, Models
from edge_runtime.store.catalogue import find_entry
from edge_runtime.store.install import Store

REPO, NAME = "Helsinki-NLP/opus-mt-en-zh", "opus-mt-en-zh"
TRANSLATE = ["translate", "--from", "en", "--to", "zh"]
LINE, CHINESE = b"Please speak more slowly.\n", "请说慢一点。\n"


@pytest.fixture
def stocked(hub, tiny_marian):
    hub.repos[REPO] = tiny_marian
    return hub


def files_in(store):
    return [
        path for path in store.folder.rglob("*") if path.is_file() and path.parent.name not in (".locks", ".refused")
    ]


def test_first_use_reports_progress_and_later_starts_need_no_network(stocked):
    steps = []
    artifact = Store(on_progress=steps.append).ensure(find_entry(NAME), "int8")
    assert any(step.done_bytes == step.total_bytes > 100_000 for step in steps)
    assert (artifact.manifest.source, artifact.manifest.revision) == (REPO, "c0ffee")
    assert {path.parent for path in files_in(Store())} == {artifact.folder}
    stocked.requests.clear()
    result = cli(*TRANSLATE, stdin=LINE)
    assert (result.stdout, result.stderr, stocked.requests) == (CHINESE, "", [])


def test_a_refused_model_gives_way_to_the_next_and_every_start_says_why(hub, tmp_path):
    say = ["say", "--lang", "de", "--out", tmp_path / "a.wav", "Guten Tag"]
    first, second = cli(*say).stderr, cli(*say).stderr
    assert first == second
    assert "using espeak" in first
    assert "de_DE-thorsten-medium: 127.0.0.1 answered 403" in first
    assert len(hub.requests) == len(set(hub.requests))
    hub.requests.clear()
    assert "403" in error_of("models", "pull", "de_DE-thorsten-medium")
    assert hub.requests


def test_a_passing_fault_is_not_remembered(stocked):
    stocked.fault = 503
    assert "answered 503" in error_of(*TRANSLATE, stdin=LINE)
    stocked.fault = None
    assert cli(*TRANSLATE, stdin=LINE).stdout == CHINESE


def test_with_no_model_left_the_error_names_the_ways_out(hub):
    error = error_of(*TRANSLATE, stdin=LINE)
    assert all(part in error for part in ("English into Chinese", "403", "HF_ENDPOINT", "--mt"))
    hub.shutdown()
    hub.server_close()
    assert "cannot be reached" in error_of("models", "pull", "whisper-tiny")


@pytest.mark.parametrize(("fault", "cause"), [("cut", "download of model.safetensors"), ("flip", "damaged on its way")])
def test_a_failed_download_leaves_no_half_written_model(stocked, fault, cause):
    stocked.fault = fault
    assert cause in error_of("models", "pull", NAME)
    assert files_in(Store()) == []


def test_downloads_can_be_turned_off(stocked):
    with pytest.raises(ModelError, match="downloads are off"):
        Interpreter("en", models=Models(download=False)).__enter__()
    assert stocked.requests == []


def test_a_damaged_artifact_is_found_and_rebuilt(stocked):
    weights = Store().ensure(find_entry(NAME), "int8").folder / "model.bin"
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    assert "is damaged" in error_of(*TRANSLATE, "--mt", NAME, "--offline", stdin=LINE)
    assert cli(*TRANSLATE, stdin=LINE).stdout == CHINESE


def test_an_artifact_from_a_later_release_is_left_alone(stocked):
    manifest = Store().ensure(find_entry(NAME), "int8").folder / "manifest.json"
    manifest.write_text(json.dumps({"format": 99}))
    assert "upgrade edge-interpreter" in error_of("models", "pull", NAME)
    assert json.loads(manifest.read_text()) == {"format": 99}


def test_two_processes_pull_once(stocked):
    children = [subprocess.Popen([*COMMAND, "models", "pull", NAME]) for _ in range(2)]
    assert [child.wait() for child in children] == [0, 0]
    assert sum(path.endswith("model.safetensors") for path in stocked.requests) == 1


def test_a_kill_in_mid_conversion_is_cleared_up_by_the_next_start(stocked):
    with subprocess.Popen([*COMMAND, "models", "pull", NAME], stderr=subprocess.PIPE) as child:
        assert b"converting" in child.stderr.readline()
        for process in (psutil.Process(child.pid), *psutil.Process(child.pid).children()):
            process.kill()
    assert Store().installed() == []
    assert cli(*TRANSLATE, stdin=LINE).stdout == CHINESE
    assert len({path.parent for path in files_in(Store())}) == 1


def test_a_full_disk_is_named_and_what_was_installed_still_works(stocked):
    import resource

    cli("models", "pull", NAME)
    before = files_in(Store())
    result = subprocess.run(
        [*COMMAND, "models", "pull", NAME, "--precision", "fp32"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "cannot write" in result.stderr
    assert files_in(Store()) == before
    assert cli(*TRANSLATE, stdin=LINE).stdout == CHINESE
