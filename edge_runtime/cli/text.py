"""`translate` and `say`: the translator and the voice on their own."""

import argparse
import io
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, suppress

from edge_runtime.buffer import BufferClosedError, DoubleBuffer
from edge_runtime.cli import options
from edge_runtime.cli.outputs import Outputs
from edge_runtime.cli.terminal import tell
from edge_runtime.errors import InputError, ModelError, SettingsError
from edge_runtime.languages import language_code
from edge_runtime.planning import Planner
from edge_runtime.profiles import load_profile
from edge_runtime.text.units import has_words
from edge_runtime.voice.stream import speak_text

MAX_LINE_CHARACTERS = 100_000
_BATCH_CHARACTERS = 200_000


def register(add_command: options.AddCommand) -> None:
    translate = add_command("translate", "translate UTF-8 lines from standard input, one line out for each line in")
    translate.add_argument("--from", dest="source", required=True, metavar="LANG", help="the language read")
    translate.add_argument("--to", required=True, metavar="LANG", help="the language written")
    options.add_mt(translate)
    options.add_aids(translate)
    options.add_loading(translate)
    translate.set_defaults(handler=_translate)
    say = add_command("say", "speak text")
    say.add_argument("text", nargs="+", metavar="TEXT", help="the text, or - to read it from standard input")
    say.add_argument("--lang", required=True, metavar="LANG", help="the language of the text")
    options.add_voice(say)
    options.add_speech_output(say)
    options.add_loading(say)
    say.set_defaults(handler=_say)


def _translate(args: argparse.Namespace) -> None:
    if len(options.listed(args.to)) != 1:
        raise SettingsError("translate takes one language after --to")
    with closing(options.interpreter_from(args, [args.to])) as interpreter:
        interpreter.translate([], on_notice=tell)  # loads the models while the first line is typed
        for lines in _line_batches():
            print("\n".join(interpreter.translate(lines, on_notice=tell)))
        if count := interpreter.aids.reports.counts()["untranslated"]:
            raise ModelError(
                f"{count} sentence(s) were left untranslated: the cloud failed, and there is no local model"
            )


def _say(args: argparse.Namespace) -> None:
    lang, planner = (
        language_code(args.lang),
        Planner(options.models_from(args), load_profile(args.profile).for_one_stage(is_batch=bool(args.out))),
    )
    lines = (line for batch in _line_batches() for line in batch) if args.text == ["-"] else [" ".join(args.text)]
    if isinstance(lines, list) and not has_words(lines[0]):
        raise InputError("there are no words to say")
    outputs = Outputs(spoken=[lang], speech_path=args.out, device_name=args.output_device)
    if args.text == ["-"]:
        outputs.protect(sys.stdin.fileno())
    voice = planner.voices([lang], args.voice)[lang]
    for notice in planner.notices():
        tell(notice)
    with outputs:
        for speech in speak_text(voice, lang, lines):
            outputs.write(speech)


def _line_batches() -> Iterator[list[str]]:
    """All the lines that have arrived: a file is taken in large batches, and a typed line is answered at once."""
    lines: DoubleBuffer[str] = DoubleBuffer(_BATCH_CHARACTERS)
    failures: list[InputError] = []

    def read() -> None:
        # Not sys.stdin, whose lock this thread could be holding at exit.
        text = io.TextIOWrapper(io.FileIO(sys.stdin.fileno(), closefd=False), "utf-8-sig", "surrogateescape")
        try:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS + 2), ""), 1):
                line = line.removesuffix("\n")
                if len(line) > MAX_LINE_CHARACTERS:
                    raise InputError(f"line {number} is longer than {MAX_LINE_CHARACTERS:,} characters")
                if "\0" in line or line.encode(errors="ignore").decode() != line:
                    raise InputError(f"line {number} is not UTF-8 text; save the file as UTF-8")
                lines.put(line, len(line) + 1)
        except (InputError, OSError) as error:
            failures.append(InputError(str(error)))
        finally:
            lines.close()

    threading.Thread(target=read, daemon=True).start()
    with suppress(BufferClosedError):
        yield from iter(lines.take, None)
    if failures:
        raise failures[0]
