"""`eval`."""

import argparse
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from edge_runtime import extras
from edge_runtime.cli import options
from edge_runtime.cli.terminal import complain, table
from edge_runtime.errors import SettingsError, writing
from edge_runtime.interpreter import Interpreter
from edge_runtime.languages import language_code, spoken
from edge_runtime.playout.output_file import check_writable
from edge_runtime.settings import LATENCIES

_PASSED_ON = ("asr", "mt", "voice", "glossary", "phrasebook", "encoding", "profile")


def register(add_command: options.AddCommand) -> None:
    command = add_command("eval", "measure quality and lag on a folder of your own recordings, in real time")
    add = command.add_argument
    add("folder", type=Path, metavar="FOLDER", help="recordings, each with NAME.json or NAME.LANG.srt beside it")
    add("--from", dest="source", metavar="LANG", help="the language spoken; other recordings are left out")
    add("--to", metavar="LANG", help="(default: captions)")
    add("--latency", type=options.listed, default=LATENCIES, metavar="NAME[,NAME]", help="(default: all three)")
    add("--report", type=Path, metavar="FOLDER", help="keep JSON, a plot, the events and OmniSTEval's logs here")
    add("--json", action="store_true", help="print the figures as JSON, not as a table")
    add("--no-speak", action="store_true", help="text only")
    add("--judge", default="whisper-small", metavar="MODEL", help="transcribes the speech (default: whisper-small)")
    for name in ("glossary", "phrasebook"):
        add(f"--{name}", metavar="FILE", help="as for `run`")
    for add_options in (options.add_models, options.add_encoding, options.add_loading):
        add_options(command)
    command.set_defaults(handler=_evaluate)


def _evaluate(args: argparse.Namespace) -> None:
    extras.require("eval")
    from edge_runtime.evaluation.recordings import find_recordings
    from edge_runtime.evaluation.report import as_rows, means, measure_ours, plot

    if not args.latency or not set(args.latency) <= set(LATENCIES):
        raise SettingsError(f"--latency takes any of {', '.join(LATENCIES)}")
    source, target = (lang and language_code(lang) for lang in (args.source, args.to))
    recordings = [
        own for own in find_recordings(args.folder, source, args.encoding) if (target or own.lang) in own.segments
    ]
    if not (recordings := [own for own in recordings if spoken(own.lang) != spoken(target or "")]):
        raise SettingsError(f"no recording in {args.folder} has a reference in {target or source}")
    values = {name: getattr(args, name) for name in _PASSED_ON}
    passed = [f"--{name}={v if isinstance(v, str) else ','.join(v)}" for name, v in values.items() if v]
    passed += ["--offline"] * args.offline
    with ExitStack() as stack:
        folder = args.report or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        figures_path = folder / "figures.json"
        plot_path = folder / "plot.png"
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        for path in (figures_path, plot_path):
            check_writable(path)
        judge = None
        if target and not args.no_speak:
            judge = stack.enter_context(Interpreter(target, asr=args.judge, models=options.models_from(args)))
        results = {}
        for latency in args.latency:
            rows = {}
            for recording in recordings:
                complain(f"{latency}: {(name := recording.path.name)}")
                rows[name] = measure_ours(
                    recording, target, [*passed, f"--latency={latency}"], folder / latency / name, judge
                )
            results[latency] = rows | {"mean": means(list(rows.values()))}
            text = json.dumps({"version": 1, "figures": results}, indent=1)
            with writing(figures_path):
                figures_path.write_text(text)
                plot_path.unlink(missing_ok=True)  # it shows the figures that have just been replaced
        if args.report and not plot({latency: rows["mean"] for latency, rows in results.items()}, plot_path):
            complain("note: there is no plot, since word lag needs the times of words")
    flat = {f"{latency} {name}": row for latency, rows in results.items() for name, row in rows.items()}
    print(text if args.json else table(as_rows(flat)))
