"""`models`."""

import argparse

from edge_runtime.cli import options
from edge_runtime.cli.terminal import table
from edge_runtime.loading import precision_for
from edge_runtime.profiles import load_profile
from edge_runtime.store.catalogue import catalogue, find_entry


def register(add_command: options.AddCommand) -> None:
    actions = add_command("models", "list and fetch models").add_subparsers(metavar="ACTION", required=True)
    actions.add_parser("list", help="show the catalogue and what is installed").set_defaults(handler=_list)
    pull = actions.add_parser("pull", help="fetch and convert models now")
    pull.add_argument("names", nargs="+", metavar="MODEL")
    options.add_loading(pull)
    pull.set_defaults(handler=_pull)


def _list(_: argparse.Namespace) -> None:
    print(table([[entry.name, entry.role, entry.licence] for entry in catalogue().values()]))


def _pull(args: argparse.Namespace) -> None:
    store, profile = options.models_from(args).store, load_profile(args.profile)
    for entry in map(find_entry, args.names):
        print(store.ensure(entry, precision_for(entry, profile)).folder)
