"""`run` and `demo`."""

import argparse
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from edge_runtime.audio.devices import Microphone, Speaker
from edge_runtime.audio.sources import AudioFile, AudioSource, RawAudio
from edge_runtime.cli import options
from edge_runtime.cli.captions import JsonLines, LiveCaptions, MeteredSource, PlainLines
from edge_runtime.cli.demo import DemoSource
from edge_runtime.cli.outputs import Outputs
from edge_runtime.cli.terminal import complain
from edge_runtime.errors import DeviceError, SettingsError
from edge_runtime.events import Committed, Speech
from edge_runtime.interpreter import Interpreter
from edge_runtime.languages import ENGLISH, language_code
from edge_runtime.loading import Models
from edge_runtime.pipeline.drivers import Run
from edge_runtime.planning import Planner
from edge_runtime.profiles import load_profile
from edge_runtime.settings import LATENCIES


def register(add_command: options.AddCommand) -> None:
    run = add_command("run", "interpret a microphone, a file or standard input")
    run.add_argument(
        "input", nargs="?", metavar="INPUT", help="a file, or - for standard input (default: the microphone)"
    )
    run.add_argument("--from", dest="source", required=True, metavar="LANG", help="the language spoken")
    run.add_argument("--raw", type=int, metavar="RATE", help="the input is headerless mono s16le at this rate")
    run.add_argument("--input-device", metavar="NAME", help="the microphone: a name from `devices`, or part of one")
    run.set_defaults(handler=_run)
    demo = add_command("demo", "interpret a few sentences that it speaks itself; needs no microphone")
    demo.add_argument(
        "--from", dest="source", default=ENGLISH, metavar="LANG", help="the language spoken (default: en)"
    )
    demo.set_defaults(handler=_demo, input=None)
    for parser in (run, demo):
        parser.add_argument("--to", type=options.listed, default=(), metavar="LANG[,LANG]", help="the languages wanted")
        parser.add_argument("--json", action="store_true", help="print events, one JSON object a line")
        parser.add_argument("--no-speak", action="store_true", help="text only")
        parser.add_argument("--subtitles", type=Path, metavar="FILE", help="write an .srt or .vtt file")
        parser.add_argument("--source-text", action="store_true", help="transcribe even when `direct` translates")
        parser.add_argument("--latency", choices=LATENCIES, default="balanced", help="trade lag against accuracy")
        options.add_models(parser)
        options.add_aids(parser)
        options.add_speech_output(parser)
        options.add_loading(parser)


def _run(args: argparse.Namespace) -> None:
    if args.raw is not None and args.input is None:
        raise SettingsError("--raw describes a file or standard input, and neither is named")
    interpreter, outputs = _prepare(args, options.models_from(args))
    if args.input is None:
        source: AudioSource = Microphone(args.input_device)
    else:
        source = AudioFile(args.input) if args.raw is None else RawAudio(args.input, args.raw)
    _interpret(args, interpreter, source, outputs)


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
    _interpret(args, interpreter, source, outputs)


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
        source_text=args.source_text or _is_on_terminal(args),
        models=models,
    )
    settings = interpreter.settings
    outputs = Outputs(
        spoken=settings.targets if settings.speak else (),
        written=settings.targets or (settings.source,),
        speech_path=args.out,
        subtitle_path=args.subtitles,
        device_name=args.output_device,
    )
    if args.input:
        outputs.protect(sys.stdin.fileno() if args.input == "-" else args.input)
    return interpreter, outputs


def _is_on_terminal(args: argparse.Namespace) -> bool:
    return not args.json and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def _interpret(args: argparse.Namespace, interpreter: Interpreter, source: AudioSource, outputs: Outputs) -> None:
    settings, meter = interpreter.settings, MeteredSource(source)
    langs: Sequence[str] = (settings.source, *settings.targets)
    view = JsonLines() if args.json else LiveCaptions(langs, meter) if _is_on_terminal(args) else PlainLines(langs)
    with ExitStack() as stack:
        stack.enter_context(interpreter)
        run = interpreter.run(meter, played_s=outputs.played_s)
        stopping = stack.enter_context(_finishing_on_signal(run))
        stack.enter_context(outputs)
        stack.enter_context(closing(view))
        last_type = Speech if settings.speak and settings.targets else Committed
        for event in run:
            outputs.write(event)
            view.show(event)
            # A file is read far ahead of what has been heard, so it stops with the sentence that is coming out.
            at_sentence_end = isinstance(event, Speech | Committed) and event.final and event.lang == langs[-1]
            if stopping.is_set() and not source.live and at_sentence_end and isinstance(event, last_type):
                break


@contextmanager
def _finishing_on_signal(run: Run) -> Iterator[threading.Event]:
    """The first Ctrl-C finishes the sentence; a second stops at once. Files are closed whole either way."""
    stopping = threading.Event()

    def on_signal(*_: object) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt
        stopping.set()
        run.finish()

    previous = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stopping
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
