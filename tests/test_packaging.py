import os
import shutil
import subprocess
import sys
import zipfile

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
