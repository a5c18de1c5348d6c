"""`cache`: the phrases and speech that are kept on disk."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from edge_runtime.cli import options
from edge_runtime.cli.terminal import table, tell
from edge_runtime.data import user_home
from edge_runtime.errors import InputError, OutputError, SettingsError, writing
from edge_runtime.languages import language_code, spoken
from edge_runtime.memory.phrasebook import open_phrasebook, user_phrases
from edge_runtime.memory.rows import Document
from edge_runtime.memory.store import FILE_NAME, Kind, PhraseStore
from edge_runtime.memory.tables import decode, write_table
from edge_runtime.playout.output_file import check_writable

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")


def register(add_command: options.AddCommand) -> None:
    add_command("cache stats", "count what is stored").set_defaults(handler=_stats)
    importing = add_command("cache import", "store a phrasebook, for every later run")
    importing.add_argument("file", metavar="FILE", help="CSV, TSV, XLSX, TMX or TBX, or a starter phrasebook's name")
    options.add_encoding(importing)
    importing.set_defaults(handler=_import)
    export = add_command("cache export", "write the stored phrases to a table")
    export.add_argument("file", type=Path, metavar="FILE", help="a .csv, .tsv or .xlsx file")
    export.set_defaults(handler=_export)
    for parser in (importing, export):
        parser.add_argument("--from", dest="source", metavar="LANG", help="only this direction (default: all)")
        parser.add_argument("--to", type=options.listed, default=(), metavar="LANG[,LANG]", help="only into these")
    clear = add_command("cache clear", "erase what was learned or warmed, and all speech")
    clear.add_argument("--all", action="store_true", help="and the phrases that you imported")
    clear.set_defaults(handler=_clear)
    warm = add_command("cache warm", "translate and synthesise an agenda or script before the meeting")
    warm.add_argument("file", metavar="FILE", help="plain text, or - for standard input")
    warm.add_argument("--from", dest="source", required=True, metavar="LANG", help="the language of the text")
    warm.add_argument("--to", type=options.listed, required=True, metavar="LANG[,LANG]", help="the languages wanted")
    warm.add_argument("--no-speak", action="store_true", help="text only")
    for add in (options.add_mt, options.add_voice, options.add_aids, options.add_loading):
        add(warm)
    warm.set_defaults(handler=_warm)


def _store(*, create: bool = False) -> "closing[PhraseStore]":
    path = user_home() / FILE_NAME
    return closing(PhraseStore(path if create or path.exists() else None))


def _stats(_args: argparse.Namespace) -> None:
    with _store() as store:
        counts = {(pair, kind): count for pair, kind, count in store.counts()}
    rows = [[pair, *(str(counts.get((pair, kind), 0)) for kind in Kind)] for pair in dict(counts.keys())]
    print(table([["PAIR", "IMPORTED", "WARMED", "LEARNED"], *rows]))
    path = user_home() / FILE_NAME
    print(f"{path}: {path.stat().st_size / 1e6:.1f} MB" if path.exists() else "nothing is stored")


def _import(args: argparse.Namespace) -> None:
    if bool(args.source) != bool(args.to):
        raise SettingsError("give both --from and --to, or neither")
    langs = list(map(language_code, (args.source, *args.to))) if args.source else []
    phrases = user_phrases(open_phrasebook(args.file, args.encoding), langs, [(langs[0], lang) for lang in langs[1:]])
    with _store(create=True) as store:
        print(f"stored {store.put(phrases):,} phrases")


def _export(args: argparse.Namespace) -> None:
    path, suffix = args.file, args.file.suffix.lower()
    if suffix not in _TABLE_SUFFIXES:
        raise SettingsError(f"cannot tell the format of {path}: end its name with one of {', '.join(_TABLE_SUFFIXES)}")
    check_writable(path)
    sources, targets = ({spoken(language_code(x)) for x in side if x} for side in ([args.source], args.to))
    with _store() as store:
        stored = dict.fromkeys(tuple(pair.split(">")) for pair, _, _ in store.counts() if ">" in pair)
        pairs = [(a, b) for a, b in stored if a in (sources or {a}) and b in (targets or {b})]
        if not pairs:
            raise InputError("no phrases are stored" + " for those languages" * bool(stored))
        langs, seen = list(dict.fromkeys(lang for pair in pairs for lang in pair)), set()

        def rows() -> Iterator[tuple[str, ...]]:
            yield tuple(langs)
            for pair in pairs:
                for texts in store.phrases(">".join(pair)):
                    row = tuple(dict(zip(pair, texts, strict=True)).get(lang, "") for lang in langs)
                    if row not in seen:  # a row serves both directions
                        seen.add(row)
                        yield row

        # By way of a scratch folder, so that a failure spoils no earlier file.
        with writing(path), tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            write_table(Path(scratch, path.name), suffix, rows())
            Path(scratch, path.name).replace(path)
    print(f"{path}: {len(seen):,} rows")


def _clear(args: argparse.Namespace) -> None:
    try:
        with _store() as store:
            store.clear(list(Kind) if args.all else [Kind.WARMED, Kind.LEARNED])
    except OutputError:
        if not args.all:
            raise
        for path in user_home().glob(f"{FILE_NAME}*"):  # the way out of a damaged file
            path.unlink()
    _stats(args)


def _warm(args: argparse.Namespace) -> None:
    script = Document("standard input", sys.stdin.buffer.read()) if args.file == "-" else Document.read(args.file)
    lines = decode(script.data, script.name, args.encoding).splitlines()
    with closing(options.interpreter_from(args, args.to, voice=args.voice, speak=not args.no_speak)) as interpreter:
        count = interpreter.warm(lines, on_notice=tell)
    print(f"stored {count:,} sentences in {', '.join(interpreter.settings.targets)}")
