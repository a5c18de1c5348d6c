import subprocess
import sys

import pytest
import yaml
from kubernetes_validate import validate
from support import ROOT, saved, tool

from edge_runtime.cli.main import parse

DEPLOY = ROOT / "deploy"


def test_systemd_takes_the_unit_and_finds_it_hardened(tmp_path):
    text = (DEPLOY / "edge-interpreter.service").read_text().replace("/opt/edge-interpreter", sys.prefix)
    unit, analyse = saved(tmp_path / "edge-interpreter.service", text), tool("systemd-analyze")
    verified = subprocess.run([analyse, "verify", "--man=no", unit], capture_output=True, text=True)
    assert (verified.returncode, "edge-interpreter.service" in verified.stderr) == (0, False), verified.stderr
    assert (
        subprocess.run([analyse, "security", "--offline=yes", "--threshold=20", unit], capture_output=True).returncode
        == 0
    )


@pytest.mark.parametrize("path", sorted((DEPLOY / "kubernetes").glob("*.yaml")), ids=lambda path: path.name)
def test_the_manifests_fit_kubernetes_schemas(path):
    resources = list(yaml.safe_load_all(path.read_text()))
    assert [validate(resource, "1.33", strict=True) for resource in resources] == ["1.33"] * len(resources)


def test_the_settings_files_are_ones_that_serve_takes(tmp_path):
    config = next(yaml.safe_load_all((DEPLOY / "kubernetes/interpreter.yaml").read_text()))
    for path in (DEPLOY / "settings.toml", saved(tmp_path / "s.toml", config["data"]["settings.toml"])):
        assert parse(["serve", "--settings", str(path)]).to == ("de", "fr")
