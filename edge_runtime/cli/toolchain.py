"""`quantize` and `distill`."""

import argparse
import shutil
from pathlib import Path

from edge_runtime import extras
from edge_runtime.cli import options
from edge_runtime.cli.terminal import table
from edge_runtime.errors import SettingsError
from edge_runtime.languages import ENGLISH, language_code
from edge_runtime.loading import precision_for
from edge_runtime.profiles import PRECISIONS, load_profile
from edge_runtime.store.artifact import Artifact
from edge_runtime.store.catalogue import find_entry


def register(add_command: options.AddCommand) -> None:
    quantize = add_command("quantize", "make a device artifact from a checkpoint, and report what it lost")
    quantize.add_argument("--precision", choices=PRECISIONS, help="default: the best for the profile")
    quantize.add_argument("--out", type=Path, metavar="DIR", help="default: among the installed models")
    quantize.set_defaults(handler=_quantize)
    distill = add_command("distill", "train a smaller, faster student from a model, on unlabelled audio or text")
    distill.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the student")
    distill.add_argument("--text", type=Path, metavar="FILE", help="UTF-8 text to teach a translator or voice on")
    distill.add_argument("--to", metavar="LANG", help="the language that a translator's student writes")
    distill.add_argument("--effort", type=float, default=1.0, metavar="X", help="train X times as long as the recipe")
    distill.set_defaults(handler=_distill)
    for parser in (quantize, distill):
        parser.add_argument("model", metavar="MODEL", help="a catalogue name, hub id, folder, or .onnx or .gguf file")
        parser.add_argument("--audio", type=Path, metavar="PATH", help="a recording, or a folder of them, for Whisper")
        parser.add_argument("--from", dest="source", default=ENGLISH, metavar="LANG", help="of the audio or text")
        parser.add_argument("--recipe", type=Path, metavar="FILE", help="your own recipe in place of the shipped one")
        options.add_loading(parser)


def _job_options(args: argparse.Namespace) -> dict[str, str | None]:
    for path in filter(None, (args.audio, args.recipe, getattr(args, "text", None))):
        if not path.exists():
            raise SettingsError(f"cannot read {path}: No such file or directory")
    paths = {name: getattr(args, name) and str(getattr(args, name)) for name in ("audio", "recipe")}
    return paths | {"lang": language_code(args.source)}


def _quantize(args: argparse.Namespace) -> None:
    entry, store = find_entry(args.model), options.models_from(args).store
    precision = args.precision or precision_for(entry, load_profile(args.profile))
    _print_report(store.make(entry, precision, args.out, independent_reference=True, **_job_options(args)))


def _distill(args: argparse.Namespace) -> None:
    if not 0 < args.effort <= 1000:
        raise SettingsError("--effort must be above 0, and at most 1000")
    extras.require("toolchain")
    work = args.out.resolve().with_name(f".{args.out.resolve().name}.training")
    distillation = {
        "text": args.text and str(args.text),
        "target": args.to and language_code(args.to),
        "effort": args.effort,
        "work": str(work),
    }
    store = options.models_from(args).store
    artifact = store.make(find_entry(args.model), "", args.out, distillation=distillation, **_job_options(args))
    shutil.rmtree(work)
    _print_report(artifact)


def _print_report(artifact: Artifact) -> None:
    manifest = artifact.manifest
    print(f"{manifest.name}, {manifest.precision}, passed its check and is in {artifact.folder}")
    figures = manifest.report | {
        "share_of_float_size": f"{manifest.report['bytes'] / manifest.report['float_bytes']:.1%}"
    }
    print(
        table(
            [[f"  {name}", f"{value:,}" if isinstance(value, int) else str(value)] for name, value in figures.items()]
        )
    )
