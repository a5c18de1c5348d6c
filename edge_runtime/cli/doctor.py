"""`doctor`: checks the audio devices and the models, times this machine, and says what will keep up."""

import argparse
import platform
import statistics
import timeit
from collections.abc import Callable

import numpy as np

from edge_runtime.audio.microphone import Microphone
from edge_runtime.audio.pulse import Direction
from edge_runtime.audio.samples import MODEL_RATE, resample
from edge_runtime.audio.speaker import Speaker
from edge_runtime.cli import options
from edge_runtime.cli.terminal import table
from edge_runtime.data import starter_phrases
from edge_runtime.errors import DeviceError, ModelError
from edge_runtime.events import Notice
from edge_runtime.languages import ENGLISH, language_code, spoken
from edge_runtime.loading import Loaded, Models, place
from edge_runtime.planning import Planner
from edge_runtime.profiles import Profile, load_profile, usable_cpus
from edge_runtime.settings import Settings
from edge_runtime.store.artifact import Artifact
from edge_runtime.translator.engine import Request
from edge_runtime.voice.espeak import EspeakVoice

_TYPICAL_WINDOW_S = 7
# The longest that each stage's step may take to keep up with ease, and to keep up at all.
_LIMITS_S = {"recogniser": (0.35, 1.5), "translator": (0.5, 2.5), "voice": (0.25, 0.7), "embedder": (0.05, 0.2)}
_STEPS = {"recogniser": "an update", "translator": "a sentence", "voice": "a second of speech", "embedder": "an update"}


def register(add_command: options.AddCommand) -> None:
    doctor = add_command("doctor", "check audio and models, and time this machine")
    doctor.add_argument(
        "--from", dest="source", metavar="LANG", help="check what `run` would use, not all that is installed"
    )
    doctor.add_argument(
        "--to", type=options.listed, default=(), metavar="LANG[,LANG]", help="with --from: the languages wanted"
    )
    for side in ("input", "output"):
        doctor.add_argument(f"--{side}-device", metavar="NAME", help="check this one, not the default")
    options.add_models(doctor)
    options.add_loading(doctor)
    doctor.set_defaults(handler=_doctor)


def _doctor(args: argparse.Namespace) -> int:
    profile, models = load_profile(args.profile), options.models_from(args)
    system = f"{platform.system()} {platform.machine()}, {usable_cpus()} CPUs, Python {platform.python_version()}"
    rows = [["ok", "machine", system], ["ok", "profile", f"{profile.name}: {profile.description}"]]
    rows += [_check_device("input", args.input_device), _check_device("output", args.output_device)]
    rows += _check_plan(args, models, profile) if args.source else _check_installed(models, profile)
    print(table(rows))
    return int(any(row[0] == "FAIL" for row in rows))


def _check_device(direction: Direction, name: str | None) -> list[str]:
    """A missing device is only a warning: files still work."""
    what = "microphone" if direction == "input" else "speaker"
    try:
        if direction == "output":
            with Speaker(name) as speaker:
                return ["ok", what, speaker.device.name]
        microphone = Microphone(name)
        try:
            if isinstance(block := next(iter(microphone)), Notice):
                raise DeviceError(block.message)
        finally:
            microphone.close()
    except DeviceError as error:
        return ["FAIL" if name else "warn", what, str(error)]
    return ["ok", what, microphone.device.name]


def _check_plan(args: argparse.Namespace, models: Models, profile: Profile) -> list[list[str]]:
    settings, planner = (
        Settings(language_code(args.source), args.to, args.asr, args.mt, args.voice),
        Planner(models, profile),
    )
    try:
        plan = planner.plan(settings)
    except ModelError as error:
        return [["FAIL", "models", str(error)]]
    rows = [["warn", "models", notice.message] for notice in plan.notices]
    for key, entry in planner.chosen.items():
        loaded = planner.loaded.get(key)
        rows.append(_check_speed(loaded, key) if loaded else ["ok", key, f"{entry.name}, built in"])
    memory_mb = sum({entry.name: entry.memory_mb for entry in planner.chosen.values()}.values())
    verdict = "ok" if memory_mb <= profile.memory_mb else "warn"
    return [*rows, [verdict, "memory", f"the models take about {memory_mb} MB of the profile's {profile.memory_mb}"]]


def _check_installed(models: Models, profile: Profile) -> list[list[str]]:
    rows = []
    for folder in models.store.folders():
        try:
            artifact = Artifact.open(folder)
            loaded = place(artifact, profile)
        except ModelError as error:
            rows.append(["FAIL", folder.name, str(error)])
            continue
        rows.append(_check_speed(loaded, artifact.manifest.role))
        rows += [["warn", folder.name, f"on the CPU: {loaded.gpu_problem}"]] * bool(loaded.gpu_problem)
    return rows or [["warn", "models", "none is installed; `doctor --from LANG --to LANG` fetches and times them"]]


def _check_speed(loaded: Loaded, label: str) -> list[str]:
    manifest = loaded.artifact.manifest
    step_s, (easy_s, limit_s) = _step_s(loaded), _LIMITS_S[manifest.role]
    verdict = (
        "keeps up"
        if step_s <= easy_s
        else "keeps up, with more lag"
        if step_s <= limit_s
        else "too slow for live speech"
    )
    detail = (
        f"{manifest.name} {manifest.precision} on {loaded.device}: {step_s * 1000:.0f} ms for {_STEPS[manifest.role]}"
    )
    return ["ok" if step_s <= easy_s else "warn", label, f"{detail}; {verdict}"]


def _median_s(work: Callable[[], object]) -> float:
    """The first run is slow, and is left out."""
    return statistics.median(timeit.repeat(work, number=1, repeat=4)[1:])


def _step_s(loaded: Loaded) -> float:
    engine, manifest, phrases = loaded.engine, loaded.artifact.manifest, starter_phrases()
    if manifest.role == "translator":
        source, target = next(iter(manifest.details.get("pairs", ())), "en>de").split(">")
        sentence = phrases.get(spoken(source), phrases[ENGLISH])[1]
        return _median_s(lambda: engine.translate([Request(sentence)], source, target, aligned=True))
    if manifest.role == "embedder":
        return _median_s(lambda: engine.embed(np.ones(MODEL_RATE * 3 // 2, np.float32)))
    if manifest.role == "voice":
        sentence = phrases.get(engine.lang, phrases[ENGLISH])[1]
        return (
            _median_s(lambda: list(engine.speak(sentence)))
            / max(1, sum(map(len, engine.speak(sentence))))
            * int(engine.sample_rate)
        )
    voice = EspeakVoice(ENGLISH)
    audio = resample(np.concatenate(list(voice.speak(" ".join(phrases[ENGLISH])))), voice.sample_rate)
    audio, start = audio[: _TYPICAL_WINDOW_S * MODEL_RATE], engine.vocabulary.start_tokens(ENGLISH, translating=False)
    tokens = engine.decode(engine.encode(audio), start, [], [], max_new_tokens=30).tokens
    return _median_s(lambda: engine.decode(engine.encode(audio), start, tokens[:-6], tokens[-6:-3], max_new_tokens=6))
