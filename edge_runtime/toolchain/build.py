"""Makes one artifact: finds out what the source is, converts it by its recipe, and puts it through its gate."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from edge_runtime.data import read_toml, shipped
from edge_runtime.errors import ModelError
from edge_runtime.languages import ENGLISH
from edge_runtime.loading import open_engine
from edge_runtime.profiles import usable_cpus
from edge_runtime.sessions import Compute, open_session
from edge_runtime.store.artifact import Artifact, Manifest
from edge_runtime.toolchain import gates
from edge_runtime.toolchain.checkpoint import Checkpoint, read_json

Tell = Callable[[str], None]
_VOICE_PEAK = 0.8  # a stream cannot be normalised afterwards, so each voice gets a fixed gain


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    role: str  # empty if whatever the source is will do
    origin: str
    revision: str
    licence: str
    precision: str
    source: str
    scratch: str
    pairs: dict[str, str] = field(default_factory=dict)
    recipe: str | None = None
    audio: str | None = None
    lang: str = ENGLISH  # of the audio


def build(job: Job, tell: Tell) -> None:
    """Leave a sealed artifact in the scratch folder, or raise."""
    source = _model_file(Path(job.source))
    role, engine, convert = _identify(source)
    if job.role not in ("", role):
        raise ModelError(f"it is a {role}, not a {job.role}")
    recipe_path = Path(job.recipe) if job.recipe else shipped("quantize") / f"{engine}-{job.precision}.toml"
    if not job.recipe and not recipe_path.exists():
        offered = sorted(path.stem.rpartition("-")[2] for path in recipe_path.parent.glob(f"{engine}-*.toml"))
        raise ModelError(f"there is no {job.precision} recipe for it; the precisions are {', '.join(offered)}")
    recipe = read_toml(recipe_path)
    manifest = Manifest(job.name, role, engine, job.precision, job.origin, job.revision, job.licence, recipe, {})
    artifact, reference = (Artifact(Path(job.scratch) / name, manifest) for name in ("artifact", "float"))
    artifact.folder.mkdir()
    reference.folder.mkdir()
    report = convert(job, source, artifact, reference, tell)
    sizes = {"bytes": artifact.size_bytes(), "float_bytes": report.pop("float_bytes", None) or reference.size_bytes()}
    gates.check(report, recipe.get("gate", {}))
    replace(artifact, manifest=replace(manifest, report=sizes | report)).seal()


def _model_file(source: Path) -> Path:
    """A folder that holds one voice and no checkpoint stands for that voice."""
    files = [] if (source / "config.json").exists() else [*source.glob("*.onnx")]
    return files[0] if len(files) == 1 else source


def _identify(source: Path) -> tuple[str, str, Callable[[Job, Path, Artifact, Artifact, Tell], gates.Report]]:
    if source.suffix == ".onnx":
        return "voice", "piper", _piper
    model_type = read_json(source / "config.json").get("model_type")
    if model_type == "whisper":
        return "recogniser", "whisper", _whisper
    if model_type in ("t5", "marian", "m2m_100"):
        return "translator", "seq2seq", _seq2seq
    raise ModelError(f"the architecture {model_type!r} is not supported; Whisper, T5, Marian, M2M100 and Piper are")


def _whisper(job: Job, source: Path, artifact: Artifact, reference: Artifact, tell: Tell) -> gates.Report:
    from edge_runtime.toolchain.speech import speech_for_calibration_and_check
    from edge_runtime.toolchain.whisper import convert_whisper

    calibration, held_out = speech_for_calibration_and_check(Path(job.audio) if job.audio else None, job.lang)
    convert_whisper(Checkpoint(source), artifact.folder, reference.folder, artifact.manifest.recipe, calibration, tell)
    tell("checking")
    float_bytes = sum(path.stat().st_size for path in reference.folder.glob("*.weights"))
    return gates.measure_whisper(artifact.folder, reference.folder, held_out) | {"float_bytes": float_bytes}


def _seq2seq(job: Job, source: Path, artifact: Artifact, reference: Artifact, tell: Tell) -> gates.Report:
    from edge_runtime.toolchain.seq2seq import convert_seq2seq

    tell("converting")
    details = artifact.manifest.details
    for folder, precision in ((artifact.folder, job.precision), (reference.folder, "fp32")):
        details |= convert_seq2seq(Checkpoint(source), folder, precision, job.pairs)
    tell("checking")
    pair = next(iter(details.get("pairs", ())), "en>de" if "language_tokens" in details else None)
    quantised, unquantised = (open_engine(version, Compute(usable_cpus())) for version in (artifact, reference))
    return gates.measure_translator(quantised, unquantised, pair)


def _piper(job: Job, source: Path, artifact: Artifact, _: Artifact, tell: Tell) -> gates.Report:
    from edge_runtime.toolchain.piper import convert_piper

    tell("converting")
    artifact.manifest.details.update(convert_piper(source, artifact.folder))
    compute = Compute(usable_cpus())
    report = gates.measure_voice(open_engine(artifact, compute), open_session(source, compute))
    artifact.manifest.details["gain"] = round(_VOICE_PEAK / max(report["peak"], 0.05), 2)
    return report | {"float_bytes": source.stat().st_size}
