"""`run` and `demo`."""

import argparse
import os
import sys
from pathlib import Path

from edge_runtime.audio.microphone import Microphone
from edge_runtime.audio.sources import AudioFile, AudioSource, RawAudio
from edge_runtime.audio.speaker import Speaker
from edge_runtime.cli import options
from edge_runtime.cli.demo import DemoSource
from edge_runtime.cli.outputs import Outputs
from edge_runtime.cli.resume import Journal, Resumed, note_path
from edge_runtime.cli.resume_key import Job
from edge_runtime.cli.session import interpret, is_on_terminal
from edge_runtime.cli.terminal import complain
from edge_runtime.errors import DeviceError, SettingsError
from edge_runtime.events import Transcript
from edge_runtime.interpreter import Interpreter
from edge_runtime.languages import ENGLISH, language_code
from edge_runtime.loading import Models
from edge_runtime.planning import Planner
from edge_runtime.playout.output_file import check_writable
from edge_runtime.profiles import load_profile


def register(add_command: options.AddCommand) -> None:
    run = add_command("run", "interpret a microphone, a file or standard input")
    run.add_argument(
        "input", nargs="?", metavar="INPUT", help="a file, or - for standard input (default: the microphone)"
    )
    run.add_argument("--from", dest="source", metavar="LANG", help="the language spoken, a list of them, or auto")
    run.add_argument("--between", type=options.listed, metavar="LANG,LANG", help="hear either, and speak the other")
    run.add_argument("--raw", type=int, metavar="RATE", help="the input is headerless mono s16le at this rate")
    run.add_argument("--input-device", metavar="NAME", help="the microphone: a name from `devices`, or part of one")
    run.add_argument("--realtime", metavar="URL", help="send all audio to this realtime-translation endpoint")
    run.add_argument(
        "--resume", action="store_true", help="note the text beside the output, and go on from there if interrupted"
    )
    run.set_defaults(handler=_run)
    demo = add_command("demo", "interpret a few sentences that it speaks itself; needs no microphone")
    demo.add_argument(
        "--from", dest="source", default=ENGLISH, metavar="LANG", help="the language spoken (default: en)"
    )
    demo.set_defaults(handler=_demo, input=None, realtime=None)
    for parser in (run, demo):
        parser.add_argument("--to", type=options.listed, default=(), metavar="LANG[,LANG]", help="the languages wanted")
        parser.add_argument("--json", action="store_true", help="print events, one JSON object a line")
        parser.add_argument("--no-speak", action="store_true", help="text only")
        parser.add_argument("--subtitles", type=Path, metavar="FILE", help="write an .srt or .vtt file")
        parser.add_argument("--transcript", type=Path, metavar="FILE", help="append source and translation in pairs")
        parser.add_argument("--trace", type=Path, metavar="FILE", help="write a timeline for Perfetto")
        parser.add_argument("--source-text", action="store_true", help="transcribe even when `direct` translates")
        parser.add_argument("--speakers", action="store_true", help="tell up to four apart, and give each a voice")
        options.add_latency(parser)
        options.add_models(parser)
        options.add_aids(parser)
        options.add_speech_output(parser)
        options.add_loading(parser)


def _run(args: argparse.Namespace) -> None:
    if args.raw is not None and args.input is None:
        raise SettingsError("--raw describes a file or standard input, and neither is named")
    if args.between:
        if args.source or args.to or len(set(map(language_code, args.between))) != 2:
            raise SettingsError("--between takes two languages, in place of --from and --to")
        args.source, args.to = ",".join(args.between), args.between
    if not args.source:
        raise SettingsError("name the language spoken with --from, or two with --between")
    interpreter, outputs = _prepare(args, options.models_from(args))
    if args.resume:
        _check_resumable(args, interpreter, outputs)
    if args.input is None:
        source: AudioSource = Microphone(args.input_device)
    else:
        source = AudioFile(args.input) if args.raw is None else RawAudio(args.input, args.raw)
    if args.resume:
        _run_resumable(args, interpreter, source, outputs)
        return
    for note in filter(os.path.exists, map(note_path, outputs.result_paths)):
        complain(f"note: {note} holds the text of an interrupted run; go on from it with --resume, or remove it")
    interpret(interpreter, source, outputs, as_json=args.json)


def _check_resumable(args: argparse.Namespace, interpreter: Interpreter, outputs: Outputs) -> None:
    if args.input in (None, "-") or _is_not_a_file(Path(args.input)):
        raise SettingsError("--resume needs a file as the input, since a microphone or pipe cannot be read again")
    if not outputs.result_paths or _is_not_a_file(outputs.result_paths[0]):
        raise SettingsError("--resume needs a file to write: name one with --out, --subtitles or --transcript")
    if len(interpreter.settings.sources) != 1:
        raise SettingsError("--resume needs one language after --from")
    if args.speakers:
        raise SettingsError("--resume cannot be used with --speakers, whose numbers would start again")
    if args.realtime:
        raise SettingsError("--resume cannot be used with --realtime")
    check_writable(note_path(outputs.result_paths[0]))


def _is_not_a_file(path: Path) -> bool:
    """Whether it is something else, such as a pipe."""
    return path.exists() and not path.is_file()


def _run_resumable(args: argparse.Namespace, interpreter: Interpreter, source: AudioSource, outputs: Outputs) -> None:
    kinds = list(interpreter.settings.targets)
    if args.transcript or not kinds:
        kinds.append(Transcript.type)
    job = Job(interpreter, Path(args.input), args.raw, args.transcript, kinds)
    with Journal(note_path(outputs.result_paths[0]), job.keys(), kinds) as journal:
        if start := journal.describe_start():
            complain(f"note: {start}")
        is_done = interpret(interpreter, Resumed(source, journal), outputs, as_json=args.json, journal=journal)
    if is_done:
        journal.path.unlink(missing_ok=True)
    elif journal.path.exists():
        complain(f"note: the text so far is in {journal.path}, and the same command goes on from there")


def _demo(args: argparse.Namespace) -> None:
    lang, models = language_code(args.source), options.models_from(args)
    args.to = args.to or (("de",) if lang == ENGLISH else (ENGLISH,))
    if not (args.out or args.no_speak or args.output_device):
        try:
            Speaker().__exit__(None)
        except DeviceError as error:
            complain(f"note: {error}, so the demo shows text only; --out FILE keeps the speech")
            args.no_speak = True
    interpreter, outputs = _prepare(args, models)
    source = DemoSource(lang, lambda: Planner(models, load_profile(args.profile)).voices([lang], ())[lang])
    interpret(interpreter, source, outputs, as_json=args.json)


def _prepare(args: argparse.Namespace, models: Models) -> tuple[Interpreter, Outputs]:
    """Check every option before anything is fetched or overwritten."""
    if args.out and (args.no_speak or not args.to):
        raise SettingsError("--out has nothing to write " + ("with --no-speak" if args.to else "without --to"))
    interpreter = options.interpreter_from(
        args,
        args.to,
        asr=args.asr,
        voice=args.voice,
        latency=args.latency,
        speak=not args.no_speak,
        source_text=bool(args.source_text or args.transcript or is_on_terminal(args.json)),
        speakers=args.speakers,
        realtime=args.realtime,
        models=models,
    )
    settings = interpreter.settings
    outputs = Outputs(
        spoken=settings.targets if settings.speak else (),
        written=settings.targets,
        source=settings.source if len(settings.sources) == 1 else None,
        speech_path=args.out,
        subtitle_path=args.subtitles,
        transcript_path=args.transcript,
        trace_path=args.trace,
        device_name=args.output_device,
        take_turns=len(settings.targets) == 2 and set(settings.sources) == set(settings.targets),
    )
    inputs = [sys.stdin.fileno() if args.input == "-" else args.input] if args.input else []
    for name in (*inputs, *settings.glossaries, *settings.phrasebooks, *filter(None, [args.settings])):
        outputs.protect(name)
    return interpreter, outputs
