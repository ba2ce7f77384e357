"""The command line that the nox sessions use."""

import argparse
import sys

from . import building, platforms, tagging
from .workspace import ReleaseError, find


def main():
    parser = argparse.ArgumentParser(prog="release")
    commands = parser.add_subparsers(dest="command", required=True)
    command = commands.add_parser("tag")
    command.add_argument("package", help="a folder of packages/")
    command.add_argument("version")
    command.add_argument("--dry-run", action="store_true", help="check, and change nothing")
    command = commands.add_parser("build")
    command.add_argument("packages", nargs="*", help="folders of packages/")
    command.add_argument("--test", action="store_true", help="also run each package's tests")
    commands.add_parser("build-tag").add_argument("tag")
    command = commands.add_parser("lowest", help="test on the lowest declared versions")
    command.add_argument("packages", nargs="*", help="folders of packages/")
    commands.add_parser("platforms", help="check that no supported platform needs a compiler")
    options = parser.parse_args()

    if options.command == "tag":
        tagging.tag(find(options.package), options.version, dry_run=options.dry_run)
    elif options.command == "build":
        building.build([*map(find, options.packages)], test=options.test)
    elif options.command == "build-tag":
        building.build_tag(options.tag)
    elif options.command == "lowest":
        building.try_lowest([*map(find, options.packages)])
    else:
        platforms.check()


try:
    main()
except ReleaseError as error:
    sys.exit(str(error))
