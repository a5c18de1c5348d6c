"""Makes one artifact: finds out what the source is, converts it by its recipe, and puts it through its gate."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from edge_runtime import extras
from edge_runtime.data import starter_phrases
from edge_runtime.errors import ModelError
from edge_runtime.languages import ENGLISH
from edge_runtime.loading import open_engine
from edge_runtime.profiles import usable_cpus
from edge_runtime.sessions import Compute, open_session
from edge_runtime.store.artifact import Artifact, Manifest
from edge_runtime.store.catalogue import LLAMA_FAMILY, engine_for
from edge_runtime.toolchain import gates
from edge_runtime.toolchain.checkpoint import Checkpoint, read_json
from edge_runtime.toolchain.job import Job, Tell, find_recipe

_VOICE_PEAK = 0.8  # a stream cannot be normalised afterwards, so each voice gets a fixed gain
_ROLES = {"whisper": "recogniser", "piper": "voice", "embedder": "embedder"}


def build(job: Job, tell: Tell) -> Artifact:
    """The artifact in the scratch folder, checked but not yet sealed."""
    source, entry = model_file(Path(job.source)), job.entry
    engine = "embedder" if entry.role == "embedder" else identify(source)
    role = _ROLES.get(engine, "translator")
    if entry.role not in ("", role):
        raise ModelError(f"it is a {role}, not a {entry.role}")
    recipe = find_recipe(job.recipe, engine, job.precision)
    name, origin = (Path(entry.path).name,) * 2 if entry.path else (entry.name, entry.repo or entry.package)
    manifest = Manifest(name, role, engine, job.precision, origin, job.revision, entry.licence, recipe, {})
    artifact, reference = (Artifact(Path(job.scratch) / folder, manifest) for folder in ("artifact", "float"))
    artifact.folder.mkdir(parents=True)
    reference.folder.mkdir()
    converters = {"whisper": _whisper, "seq2seq": _seq2seq, "exported": _exported, "llm": _llm, "piper": _piper}
    report = (converters | {"embedder": _embedder})[engine](job, source, artifact, reference, tell)
    manifest.report.update({"bytes": artifact.size_bytes(), "float_bytes": reference.size_bytes()} | report)
    gates.check(report, recipe.get("gate", {}))
    return artifact


def model_file(source: Path) -> Path:
    """A folder that holds one voice or GGUF and no checkpoint stands for that file."""
    files = [] if (source / "config.json").exists() else [*source.glob("*.onnx"), *source.glob("*.gguf")]
    return files[0] if len(files) == 1 else source


def identify(source: Path) -> str:
    """The engine that will run it."""
    if source.is_file() and source.suffix.lower() in (".onnx", ".gguf"):
        return "piper" if source.suffix.lower() == ".onnx" else "llm"
    config = read_json(source / "config.json")
    model_type = config.get("model_type")
    if (engine := engine_for(config)) is None:
        supported = f"Whisper, encoder-decoder translators, {', '.join(LLAMA_FAMILY)}, GGUF files and Piper voices"
        raise ModelError(f"the architecture {model_type!r} is not supported; {supported} are")
    # NLLB calls itself m2m_100, but has another tokenizer.
    return "exported" if model_type == "m2m_100" and not (source / "vocab.json").exists() else engine


def open_on_all_cpus(artifact: Artifact) -> Any:
    return open_engine(artifact, Compute(usable_cpus()))


def first_pair(artifact: Artifact) -> str | None:
    """A pair that the translator is known to offer."""
    details = artifact.manifest.details
    languages = {*details.get("language_tokens", ()), *details.get("languages", ())}
    return next(iter(details.get("pairs", ())), "en>de" if {"en", "de"} <= languages else None)


def _whisper(job: Job, source: Path, artifact: Artifact, reference: Artifact, tell: Tell) -> gates.Report:
    from edge_runtime.toolchain.speech import speech_for_calibration_and_check
    from edge_runtime.toolchain.whisper import convert_whisper

    calibration, held_out = speech_for_calibration_and_check(Path(job.audio) if job.audio else None, job.lang)
    convert_whisper(Checkpoint(source), artifact.folder, reference.folder, artifact.manifest.recipe, calibration, tell)
    artifact.manifest.details.update(lang=job.entry.lang, translates=job.entry.translates)
    tell("checking")
    float_bytes = sum(path.stat().st_size for path in reference.folder.glob("*.weights"))
    return gates.measure_whisper(artifact.folder, reference.folder, held_out) | {"float_bytes": float_bytes}


def _seq2seq(job: Job, source: Path, artifact: Artifact, reference: Artifact, tell: Tell) -> gates.Report:
    from edge_runtime.toolchain.seq2seq import convert_seq2seq

    tell("converting")
    checkpoint = Checkpoint(source)
    artifact.manifest.details.update(convert_seq2seq(checkpoint, artifact.folder, job.precision, dict(job.entry.pairs)))
    if job.independent_reference and extras.has("toolchain") and not checkpoint.pruning.tokens:
        from edge_runtime.toolchain.exported import export_float

        tell("exporting the float reference with optimum")
        reference = Artifact(reference.folder.with_name("optimum"), replace(reference.manifest, engine="exported"))
        export_float(source, reference.folder)
    else:
        convert_seq2seq(checkpoint, reference.folder, "fp32", dict(job.entry.pairs))
    tell("checking")
    report = gates.measure_translator(open_on_all_cpus(artifact), open_on_all_cpus(reference), first_pair(artifact))
    engine = "optimum" if reference.manifest.engine == "exported" else "CTranslate2"
    float_bytes = (
        sum(4 * checkpoint[name].size for name in checkpoint) if engine == "optimum" else reference.size_bytes()
    )
    return report | {"float_engine": engine, "float_bytes": float_bytes}


def _exported(job: Job, source: Path, artifact: Artifact, reference: Artifact, tell: Tell) -> gates.Report:
    from edge_runtime.toolchain.exported import export_float, quantise_exported

    tell("exporting with optimum")
    artifact.manifest.details.update(export_float(source, reference.folder))
    tell("quantising")
    quantise_exported(
        reference.folder, artifact.folder, artifact.manifest.recipe["bits"], artifact.manifest.recipe["block"]
    )
    tell("checking")
    return gates.measure_translator(open_on_all_cpus(artifact), open_on_all_cpus(reference), first_pair(artifact))


def _llm(job: Job, source: Path, artifact: Artifact, reference: Artifact, tell: Tell) -> gates.Report:
    extras.require("llm")
    from edge_runtime.toolchain import llama
    from edge_runtime.translator.llm import MODEL

    entry, path = job.entry, artifact.folder / MODEL
    if source.is_dir():
        tell("converting")
        llama.write_float_gguf(Checkpoint(source), source := reference.folder / MODEL)
    tell("quantising")
    changed = llama.requantise(source, path, artifact.manifest.recipe["file_type"])
    chat, stops = (entry.chat, entry.stops) if entry.chat else llama.chat_frame(path)
    artifact.manifest.details.update(chat=list(chat), stops=list(stops), languages=list(entry.languages))
    tell("checking")
    report: gates.Report = {"float_bytes": source.stat().st_size}
    if changed:
        text = " ".join(starter_phrases()[ENGLISH] + starter_phrases()["de"])
        (wanted, report["float_seconds"]), (got, report["seconds"]) = (
            gates.timed(lambda model=model: llama.log_probabilities(model, text))  # type: ignore[misc]
            for model in (source, path)
        )
        report["divergence"] = round(float(np.mean(gates.divergences(wanted, got))), 4)
    if pair := first_pair(artifact):  # only a catalogue entry claims to translate
        report |= gates.measure_translator(open_on_all_cpus(artifact), None, pair)
    return report


def _piper(job: Job, source: Path, artifact: Artifact, _: Artifact, tell: Tell) -> gates.Report:
    from edge_runtime.toolchain.piper import convert_piper

    tell("converting")
    artifact.manifest.details.update(convert_piper(source, artifact.folder, artifact.manifest.recipe.get("bits")))
    report = gates.measure_voice(open_on_all_cpus(artifact), open_session(source, Compute(usable_cpus())))
    artifact.manifest.details["gain"] = round(_VOICE_PEAK / max(report["peak"], 0.05), 2)
    return report | {"float_bytes": source.stat().st_size}


def _embedder(_job: Job, source: Path, artifact: Artifact, _: Artifact, tell: Tell) -> gates.Report:
    from edge_runtime.toolchain.embedder import convert_embedder, separation

    tell("converting")
    convert_embedder(source, artifact.folder)
    return {"separation": separation(open_on_all_cpus(artifact)), "float_bytes": artifact.size_bytes()}
