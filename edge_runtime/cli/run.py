"""`run` and `demo`."""

import argparse
import sys
from pathlib import Path

from edge_runtime.audio.microphone import Microphone
from edge_runtime.audio.sources import AudioFile, AudioSource, RawAudio
from edge_runtime.audio.speaker import Speaker
from edge_runtime.cli import options
from edge_runtime.cli.demo import DemoSource
from edge_runtime.cli.outputs import Outputs
from edge_runtime.cli.resume import Journal, Resumed
from edge_runtime.cli.session import interpret, is_on_terminal
from edge_runtime.cli.terminal import complain
from edge_runtime.errors import DeviceError, SettingsError
from edge_runtime.events import Transcript
from edge_runtime.interpreter import Interpreter
from edge_runtime.languages import ENGLISH, language_code
from edge_runtime.loading import Models
from edge_runtime.planning import Planner
from edge_runtime.playout.subtitles import timestamp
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
    if args.input is None:
        source: AudioSource = Microphone(args.input_device)
    else:
        source = AudioFile(args.input) if args.raw is None else RawAudio(args.input, args.raw)
    is_to_file = bool(outputs.result_paths) and (
        outputs.result_paths[0].is_file() or not outputs.result_paths[0].exists()
    )
    if source.live or not is_to_file or len(interpreter.settings.sources) != 1 or args.speakers or args.realtime:
        interpret(interpreter, source, outputs, as_json=args.json)
    else:
        _run_resumable(args, interpreter, source, outputs)


def _run_resumable(args: argparse.Namespace, interpreter: Interpreter, source: AudioSource, outputs: Outputs) -> None:
    interpreter.load()
    settings = interpreter.settings
    kinds = [*settings.targets, *[Transcript.type] * bool(args.transcript or not settings.targets)]
    job = (settings, args.raw, interpreter.aids.glossary.get()[1])
    with Journal(outputs.result_paths[0], Path(args.input), job, kinds) as journal:
        if journal.earlier:
            complain(f"note: going on from {timestamp(journal.start_s)[:-4]}; to start afresh, remove {journal.path}")
        is_done = interpret(interpreter, Resumed(source, journal), outputs, as_json=args.json, journal=journal)
    if is_done:
        journal.path.unlink(missing_ok=True)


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
