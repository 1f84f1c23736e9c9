"""Builds the argument parsers and help text from the tables of commands and options."""

import argparse

from ...engine.commands import COMMANDS, InputKind, OutputKind
from ...engine.config import OPTIONS, OPTIONS_BY_SECTION, expand_path
from ...engine.config.option_types import BOOLEAN_FLAG
from ...samples.catalog import SAMPLE_DESCRIPTIONS

COMMAND_USAGES = {name: command.usage for name, command in COMMANDS.items() if command.usage}
_DATA_HELP = f"files, a folder, a saved analysis, - for a pipe, or a sample: {', '.join(SAMPLE_DESCRIPTIONS)}"
# The metavar of a leading saved analysis, if any, and the metavar and help of the remaining positional arguments.
_POSITIONALS_BY_INPUT_KIND = {
    InputKind.DATA: (None, "DATA", _DATA_HELP),
    InputKind.CONFIG: (None, "DATA", _DATA_HELP),
    InputKind.NEW_ITEMS: ("SAVED", "NEW", "the new items: files, a folder or a sample"),
    InputKind.TWO_PERIODS: ("EARLIER", "LATER", "later data, or a saved analysis of it"),
    InputKind.TICKERS: (
        None,
        "TICKERS",
        "tickers, or a file that lists them; none to bring an earlier download up to date",
    ),
}
_APP_EXAMPLES = ("", "sp500 --holdings sp500-holdings", "prices.csv --info sectors.csv")


def build_command_parser(name: str) -> argparse.ArgumentParser:
    command, usage = COMMANDS[name], COMMAND_USAGES[name]
    saved_metavar, data_metavar, data_help = _POSITIONALS_BY_INPUT_KIND[command.input_kind]
    arguments = f"{saved_metavar} {data_metavar}..." if saved_metavar else f"{data_metavar}..."
    parser = _build_base_parser(
        f"trendtui {name}", arguments, f"{usage.summary}.", [f"{name} {usage.example}"]
    )
    if saved_metavar:
        parser.add_argument("saved", metavar=saved_metavar, help="a saved analysis, NAME.trendtui")
    parser.add_argument(
        "data",
        metavar=data_metavar,
        nargs="*" if command.input_kind is InputKind.TICKERS else "+",
        help=data_help,
    )
    output_group = parser.add_argument_group("output")
    output_group.add_argument("--json", action="store_true", help="print one JSON object")
    output_help = f"write {usage.output_description or 'a .csv or .json file'}"
    output_group.add_argument(
        "--out", type=expand_path, metavar="FILE", required=usage.is_output_required, help=output_help
    )
    if command.output_kind is OutputKind.TABLE:
        output_group.add_argument(
            "--table", metavar="NAME", help="what --out writes, such as weights or trends"
        )
    if command.input_kind in (InputKind.DATA, InputKind.TWO_PERIODS):
        output_group.add_argument(
            "--save", type=expand_path, metavar="FILE", help="save the analysis, as NAME.trendtui"
        )
    output_group.add_argument("--force", action="store_true", help="replace a file that exists")
    if command.since_help:
        output_group.add_argument("--since", dest="saved", metavar="SAVED", help=command.since_help)
    if command.input_kind is InputKind.TICKERS:
        universe_help = "add a reference market: us is about 270 large US stocks and an index fund"
        parser.add_argument("--universe", metavar="NAME", help=universe_help)
    _add_options(parser, command.options)
    parser.set_defaults(universe=None, saved=None, table=None, save=None)
    return parser


def build_app_parser() -> argparse.ArgumentParser:
    command_list = "".join(f"\n  {name:<10} {usage.summary}" for name, usage in COMMAND_USAGES.items())
    description = (
        "Find the latent trends that stocks share, explain the groups, and act on them.\n"
        f"With no command, it opens the app.\n\ncommands:{command_list}"
    )
    examples = [*_APP_EXAMPLES, *(f"{name} {usage.example}" for name, usage in COMMAND_USAGES.items())]
    parser = _build_base_parser("trendtui", "[COMMAND] [DATA...]", description, examples)
    parser.add_argument("data", metavar="DATA", nargs="*", help=_DATA_HELP)
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    _add_options(parser, frozenset(OPTIONS))
    return parser


def _build_base_parser(
    program: str, arguments: str, description: str, examples: list[str]
) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog=program,
        usage=f"%(prog)s {arguments} [options]",
        description=description,
        epilog="examples:" + "".join(f"\n  trendtui {example}".rstrip() for example in examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def _add_options(parser: argparse.ArgumentParser, supported_options: frozenset[str]) -> None:
    """Add every option to `parser`. Unsupported ones are hidden, but parsed so that they can be rejected or saved."""
    for title, options in OPTIONS_BY_SECTION.items():
        group = parser.add_argument_group(title.lower())
        for option in options:
            is_boolean = option.option_type is BOOLEAN_FLAG
            choices = (
                f": {', '.join(option.option_type.choices)}"
                if option.option_type.choices and not is_boolean
                else ""
            )
            help_text = (
                (option.help_text + choices).replace("%", "%%")
                if option.name in supported_options
                else argparse.SUPPRESS
            )
            if is_boolean:
                group.add_argument(
                    option.flag, dest=option.name, action="store_const", const="yes", help=help_text
                )
            else:
                group.add_argument(
                    option.flag, dest=option.name, metavar=option.option_type.metavar, help=help_text
                )
