import ast
import os
import re
import shutil
import subprocess
import sys
import zipfile
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest
from support import ROOT


def test_the_wheel_holds_all_code_and_data_under_one_package(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path, source], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info" not in name}
        wheel.extractall(tmp_path / "site")
    kinds = (".py", ".toml", ".tsv")
    wanted = {
        path.relative_to(ROOT).as_posix() for path in (ROOT / "edge_runtime").rglob("*.*") if path.suffix in kinds
    }
    for folder in ("models", "quantize", "cache", "device_profiles"):
        wanted |= {f"edge_runtime/data/{folder}/{path.name}" for path in (ROOT / folder).glob("*.*")}
    wanted |= {path.relative_to(ROOT).as_posix() for path in (ROOT / "edge_runtime/server/web").iterdir()}
    assert shipped == wanted | {"edge_runtime/py.typed"}
    script = (
        "import sys, edge_runtime.cli.main as m; m.main(['models', 'list']); print(m.__file__, 'torch' in sys.modules)"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    assert "whisper-base" in output
    assert output.endswith(f"{tmp_path}/site/edge_runtime/cli/main.py False\n")


def imports_by_module():
    """Those inside functions too."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in ROOT.glob("edge_runtime/**/*.py")
    }
    imports = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imports[name] |= {alias.name for alias in node.names} & set(paths)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{name} has a relative import"
                members = [f"{node.module}.{alias.name}" for alias in node.names]
                imports[name] |= {member if member in paths else node.module for member in members} & set(paths)
    return imports


@pytest.mark.parametrize("depth", [None, 2], ids=["modules", "packages"])
def test_nothing_imports_itself_by_way_of_others(depth):
    graph = defaultdict(set)
    for name, imported in imports_by_module().items():
        own, *others = (".".join(module.split(".")[:depth]) for module in (name, *imported))
        graph[own] |= set(others) - {own}
    order = list(TopologicalSorter(graph).static_order())  # a cycle raises, and names its members
    assert order.index("edge_runtime.data") < order.index("edge_runtime.interpreter")


def test_every_package_and_top_module_is_on_the_map():
    rows = re.findall(r"(?m)^\|.*", (ROOT / "docs/architecture.md").read_text(encoding="utf-8").partition("\n## ")[0])
    names = [f"`{path.parent.name}/`" for path in ROOT.glob("edge_runtime/*/__init__.py")]
    names += [f"`{path.name}`" for path in ROOT.glob("edge_runtime/[!_]*.py")]
    assert [name for name in names if not any(name in row for row in rows)] == []
