import ast
import os
import shutil
import subprocess
import sys
import zipfile
from graphlib import TopologicalSorter

from support import ROOT


def test_the_wheel_holds_all_code_and_data_under_one_package(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path, source], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info" not in name}
        wheel.extractall(tmp_path / "site")
    wanted = {path.relative_to(ROOT).as_posix() for path in (ROOT / "edge_runtime").rglob("*.py")}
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


def test_no_module_imports_itself_by_way_of_others_and_every_package_is_on_the_map():
    paths = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in ROOT.glob("edge_runtime/**/*.py")}
    imports = {
        name: {
            imported
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.ImportFrom)
            for imported in (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
            if imported in paths
        }
        for name, path in paths.items()
    }
    assert set(TopologicalSorter(imports).static_order()) == set(paths)
    architecture = (ROOT / "docs/architecture.md").read_text()
    assert [
        path.parent.name
        for path in ROOT.glob("edge_runtime/*/__init__.py")
        if f"{path.parent.name}/`" not in architecture
    ] == []
