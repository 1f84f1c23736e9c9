"""The command-line entry point. It imports no numeric library, so that `--help` and the app start quickly."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

from ...engine.commands import COMMANDS, InputKind
from ...engine.config import OPTIONS, AnalysisConfig, DataSource, apply_options, is_archive
from ...engine.errors import TrendtuiError
from .. import process
from .parser import COMMAND_USAGES, build_app_parser, build_command_parser
from .streams import print_message, write_stdout

EXIT_BAD_INPUT, EXIT_INTERRUPTED = 2, 130


def run_console_script() -> NoReturn:
    """Configure the process, run `main` on `sys.argv`, and exit. This is the `trendtui` executable."""
    process.configure_interpreter()
    if set(sys.argv[1:2]) & set(COMMAND_USAGES):
        from ...engine.parallel import allow_forking

        allow_forking()
    process.exit_immediately(main(sys.argv[1:]))


def main(argv: Sequence[str]) -> int:
    """Run the command that `argv` names, or the app if it names none, and return the exit status."""
    arguments = list(argv)
    try:
        if arguments and arguments[0] in COMMAND_USAGES:
            return _run_command(
                arguments[0], build_command_parser(arguments[0]).parse_intermixed_args(arguments[1:])
            )
        return _run_app(build_app_parser().parse_intermixed_args(arguments))
    except TrendtuiError as error:
        print_message(f"trendtui: {error}")
    except MemoryError:
        print_message(
            "trendtui: Out of memory. Reduce the date range (--from), the range of -k, "
            "or the number of methods (--method)."
        )
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    return EXIT_BAD_INPUT


def _run_app(args: argparse.Namespace) -> int:
    if args.version:
        from importlib.metadata import version

        write_stdout(f"trendtui {version('trendtui')}\n")
        return 0
    from ..app.launcher import launch_app

    return launch_app(_build_config(args))


def _run_command(command_name: str, args: argparse.Namespace) -> int:
    _reject_unused_options(command_name, args)
    config = _build_config(args)
    from .runner import CommandRunner

    runner = CommandRunner(
        COMMANDS[command_name],
        config,
        saved_analysis_path=args.saved,
        output_path=args.out,
        table_name=args.table,
        save_path=args.save,
        print_json=args.json,
        overwrite=args.force,
        universe=args.universe,
    )
    return runner.run()


def _get_explicit_options(args: argparse.Namespace) -> dict[str, str]:
    """Return the text of each option that was passed on the command line, by name."""
    return {name: text for name in OPTIONS if (text := getattr(args, name)) is not None}


def _build_config(args: argparse.Namespace) -> AnalysisConfig:
    return apply_options(AnalysisConfig(DataSource(tuple(args.data))), _get_explicit_options(args))


def _reject_unused_options(command_name: str, args: argparse.Namespace) -> None:
    """Raise `TrendtuiError` for the first option in `args` that would have no effect on the command."""
    command = COMMANDS[command_name]
    allowed_options = command.options
    if args.save and command.input_kind is InputKind.DATA:  # a saved analysis stores every option
        allowed_options = frozenset(OPTIONS) - ({"use", "labels"} - allowed_options)
    elif args.table == "portfolio":  # any command can export a new portfolio
        allowed_options |= COMMANDS["portfolio"].options - {"holdings"}
    if command.needs_clusters and command.input_kind is InputKind.DATA and any(map(is_archive, args.data)):
        allowed_options |= {"refit"}
    if unused_options := _get_explicit_options(args).keys() - allowed_options:
        option = OPTIONS[min(unused_options)]
        supporting_commands = [name for name in COMMAND_USAGES if option.name in COMMANDS[name].options]
        raise TrendtuiError(
            f"`{command_name}` does not use {option.flag}. It is an option of: {', '.join(supporting_commands)}."
        )
