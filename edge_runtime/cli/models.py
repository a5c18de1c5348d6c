"""`models`."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from edge_runtime.cli import options
from edge_runtime.cli.terminal import table, tell
from edge_runtime.errors import ModelError, SettingsError, writing
from edge_runtime.languages import language_code, spoken
from edge_runtime.loading import GPU_RECOGNISER_PRECISION, Models, precision_for
from edge_runtime.planning import Planner
from edge_runtime.playout.output_file import check_writable
from edge_runtime.profiles import PRECISIONS, Profile, load_profile
from edge_runtime.settings import AUTO, Settings
from edge_runtime.store.artifact import Artifact
from edge_runtime.store.bundle import import_bundle, write_bundle
from edge_runtime.store.catalogue import Entry, catalogue, find_entry
from edge_runtime.store.install import Store
from edge_runtime.store.wheels import gather_wheels


def register(add_command: options.AddCommand) -> None:
    listing = add_command("models list", "show the catalogue and what is installed")
    listing.add_argument("--lang", metavar="LANG", help="only the models for this language")
    listing.add_argument("--installed", action="store_true", help="only those that are installed")
    listing.set_defaults(handler=_list)
    pull = add_command("models pull", "fetch and convert models now: those named, or all that --from and --to need")
    pull.add_argument("names", nargs="*", metavar="MODEL", help="a catalogue name, hub id or folder")
    pull.add_argument("--precision", choices=PRECISIONS, help="of the models named (default: the profile's)")
    pull.set_defaults(handler=_pull)
    remove = add_command("models remove", "delete installed models")
    remove.add_argument(
        "names", nargs="+", metavar="MODEL", help="a name, or a name and precision such as t5-small-int8"
    )
    remove.set_defaults(handler=_remove)
    export = add_command("models export", "write a bundle with all that a profile needs for some languages")
    export.add_argument("bundle", type=Path, metavar="FILE.tar", help="the bundle to write")
    export.add_argument("--wheels", metavar="TARGET", help="add the Python packages for, say, linux-aarch64-3.10")
    export.set_defaults(handler=_export)
    for parser in (pull, export):
        parser.add_argument(
            "--from",
            dest="sources",
            type=options.listed,
            default=(),
            metavar="LANG[,LANG]",
            help="the languages spoken",
        )
        parser.add_argument("--to", type=options.listed, default=(), metavar="LANG[,LANG]", help="the languages wanted")
        options.add_models(parser)
        options.add_loading(parser)
    importing = add_command("models import", "install the models in a bundle")
    importing.add_argument("bundle", type=Path, metavar="FILE.tar", help="a bundle from `models export`")
    importing.set_defaults(handler=_import)


def _languages(entry: Entry) -> tuple[str, set[str] | None]:
    """In words, and as codes: None for every language."""
    if entry.pairs:
        return " ".join(entry.pairs), {spoken(lang) for pair in entry.pairs for lang in pair.split(">")}
    if entry.languages:
        return f"{len(entry.languages)} languages", set(entry.languages)
    return (entry.lang, {entry.lang}) if entry.lang else ("any>en" if entry.role == "translator" else "any", None)


def _list(args: argparse.Namespace) -> None:
    installed: dict[str, list[Artifact]] = {}
    for artifact in Store().installed():
        installed.setdefault(artifact.manifest.name, []).append(artifact)
    entries = dict(catalogue())
    for name, (artifact, *_) in installed.items():
        made = artifact.manifest
        entries.setdefault(
            name, Entry(name, made.role, made.source, licence=made.licence, pairs=made.details.get("pairs", {}))
        )
    rows = [["NAME", "ROLE", "LANGUAGES", "MEMORY", "LICENCE", "INSTALLED"]]
    for entry in entries.values():
        described, codes = _languages(entry)
        sizes = [f"{a.manifest.precision} {a.size_bytes() / 1e6:.0f} MB" for a in installed.get(entry.name, ())]
        if (args.lang and codes and spoken(language_code(args.lang)) not in codes) or (args.installed and not sizes):
            continue
        memory, licence = (
            f"{entry.memory_mb} MB" if entry.memory_mb else "",
            entry.licence + " (only if named)" * entry.only_if_named,
        )
        rows.append(
            [entry.name, entry.role, described, memory, licence, "built in" if entry.is_built_in else ", ".join(sizes)]
        )
    print(table(rows))


def _needed(args: argparse.Namespace, models: Models) -> Iterator[Artifact]:
    """What each source language needs to reach each target on the profile's device, and what each falls back to."""
    if not args.sources:
        raise SettingsError("name the languages spoken with --from")
    profile, wanted = load_profile(args.profile), Settings(AUTO, args.to, args.asr, args.mt, args.voice)
    for settings in map(wanted.direction, map(language_code, args.sources)):
        planner = Planner(models, profile.on_cpu())
        for notice in planner.plan(settings).notices:
            tell(notice)
        yield from _artifacts(planner)
        if profile.providers["recogniser"] == "cuda":
            yield models.store.ensure(planner.chosen["asr"], GPU_RECOGNISER_PRECISION)
        yield from _fallbacks(planner, settings, models, profile.on_cpu())


def _fallbacks(planner: Planner, settings: Settings, models: Models, profile: Profile) -> Iterator[Artifact]:
    """The next smaller recogniser that can be had, and translators for a device that lacks llama.cpp."""
    for entry in () if settings.asr else planner.recognisers(settings.source):
        if entry.memory_mb < planner.chosen["asr"].memory_mb:
            with suppress(ModelError):
                yield models.store.ensure(entry, precision_for(entry, profile), ask_again=False)
                break
    if not settings.mt and any(artifact.manifest.engine == "llm" for artifact in _artifacts(planner)):
        without_llm = Planner(models, profile, use_llm=False)
        without_llm.plan(replace(settings, speak=False))
        yield from _artifacts(without_llm)


def _artifacts(planner: Planner) -> list[Artifact]:
    return [loaded.artifact for loaded in planner.loaded.values()]


def _print_installed(artifacts: list[Artifact]) -> None:
    for folder, artifact in {artifact.folder: artifact for artifact in artifacts}.items():
        print(f"{folder} ({artifact.size_bytes() / 1e6:.0f} MB)")


def _pull(args: argparse.Namespace) -> None:
    models, profile = options.models_from(args), load_profile(args.profile)
    entries = list(map(find_entry, args.names))
    _print_installed([models.store.ensure(entry, args.precision or precision_for(entry, profile)) for entry in entries])
    if args.sources or not entries:
        _print_installed(list(_needed(args, models)))


def _remove(args: argparse.Namespace) -> None:
    store = Store()
    names = {artifact.folder: artifact.manifest.name for artifact in store.installed()}
    # A folder whose manifest cannot be read is known by its own name.
    known_as = {folder: {folder.name, names.get(folder, folder.name.rpartition("-")[0])} for folder in store.folders()}
    if missing := [name for name in args.names if not any(name in known for known in known_as.values())]:
        raise ModelError(f"{', '.join(missing)} is not installed; nothing was removed")
    for folder in (folder for folder, known in known_as.items() if known.intersection(args.names)):
        store.remove(folder)
        print(f"removed {folder.name}")


def _export(args: argparse.Namespace) -> None:
    with writing(args.bundle):
        args.bundle.parent.mkdir(parents=True, exist_ok=True)
    check_writable(args.bundle)
    models = options.models_from(args)
    artifacts = list(_needed(args, models))
    with tempfile.TemporaryDirectory() as folder:
        write_bundle(
            models.store, args.bundle, artifacts, gather_wheels(args.wheels, Path(folder)) if args.wheels else ()
        )
    names = ", ".join(dict.fromkeys(artifact.folder.name for artifact in artifacts))
    print(f"{args.bundle} ({args.bundle.stat().st_size / 1e6:.0f} MB): {names}")


def _import(args: argparse.Namespace) -> None:
    _print_installed(import_bundle(Store(), args.bundle))
