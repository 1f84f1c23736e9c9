"""The table of commands, which the command line, the app and the Python API share. It loads no numeric library.

A command is an entry in `COMMANDS` and a module of the same name, which is imported when the command first runs.
"""

from ..config import NON_BACKTEST_OPTIONS, OPTIONS, SAVED_CLUSTERING_OPTIONS, get_option_names
from .command import Command, CommandInputs, CommandUsage, InputKind, OutputKind

_READ_OPTIONS = get_option_names("Reading")
_CLUSTERING_OPTIONS = get_option_names("Reading", "Clustering", "Groups")

COMMANDS = {
    command.name: command
    for command in (
        Command(
            "inspect",
            _READ_OPTIONS
            | {"from", "to", "ticks", "exclude", "where", "transform", "preset", "labels", "against"},
            CommandUsage(
                "Say what was read",
                "downloads/ --out clean.csv",
                output_description="the data as read, as CSV",
            ),
            input_kind=InputKind.CONFIG,
            output_kind=OutputKind.DATASET,
        ),
        Command(
            "cluster",
            _CLUSTERING_OPTIONS,
            CommandUsage("Find and name the groups, with a verdict", "dow --save june.trendtui"),
        ),
        Command(
            "explain",
            _CLUSTERING_OPTIONS | get_option_names("Explaining"),
            CommandUsage("Say what marks each group (SFIT)", "ratios.xlsx --labels sector"),
        ),
        Command("against", _CLUSTERING_OPTIONS, title="Against"),
        Command(
            "portfolio",
            _CLUSTERING_OPTIONS - {"against"} | get_option_names("Portfolio"),
            CommandUsage(
                "Build a portfolio, or give the trades for yours",
                "sp500 --holdings sp500-holdings --out trades.csv",
            ),
            title="Portfolio",
            key_binding=("p", "build one from nothing"),
            needs_prices=True,
        ),
        Command(
            "backtest",
            get_option_names("Reading", "Clustering", "Portfolio", "Backtest") - set(NON_BACKTEST_OPTIONS),
            CommandUsage("Walk that portfolio, or those trades, forward", "prices.csv --info sectors.csv"),
            title="Backtest",
            key_binding=("b", "how it would have done"),
            needs_prices=True,
            needs_clusters=False,  # it refits the clusters in each window
        ),
        Command(
            "misfits",
            _CLUSTERING_OPTIONS,
            CommandUsage("List the items that fit their group worst", "accounts"),
            title="Misfits",
            key_binding=("i", "the items that fit worst"),
        ),
        Command(
            "review",
            _CLUSTERING_OPTIONS | get_option_names("Review"),
            CommandUsage(
                "Draw a sample to review, and estimate from its decisions",
                "accounts --sample 60 --out queue.csv",
            ),
            title="Review",
            key_binding=("V", "decide on a sample of every group"),
        ),
        Command(
            "assign",
            _READ_OPTIONS | SAVED_CLUSTERING_OPTIONS | {"to", "where"},
            CommandUsage("Place new items in a saved analysis's groups", "june.trendtui new-accounts.csv"),
            title="New items",
            input_kind=InputKind.NEW_ITEMS,
        ),
        Command(
            "compare",
            _READ_OPTIONS
            | SAVED_CLUSTERING_OPTIONS
            | {"from", "to", "where", "holdings", "account", "currency", "against", "refit"},
            CommandUsage(
                "Say what changed since a saved analysis", "june.trendtui july.csv --save july.trendtui"
            ),
            title="What changed",
            input_kind=InputKind.TWO_PERIODS,
            needs_clusters=False,  # the later clusters are derived from the earlier ones
        ),
        Command(
            "movers",
            _CLUSTERING_OPTIONS - {"against"},
            CommandUsage("List the stocks that changed group within the data", "prices.csv --from 2019"),
            title="Movers",
            key_binding=("x", "stocks that changed group"),
            needs_prices=True,
        ),
        Command(
            "timeline",
            _CLUSTERING_OPTIONS - {"against"}
            | get_option_names("Timeline")
            | {"holdings", "account", "currency"},
            CommandUsage(
                "Show the trends or the groups, period by period", "sp500 --period year --item NVDA"
            ),
            title="Timeline",
            key_binding=("P", "the groups, period by period"),
            since_help="a saved analysis, whose groups are used",
        ),
        Command(
            "report",
            frozenset(OPTIONS),
            CommandUsage(
                "Write one self-contained HTML page",
                "market --out report.html",
                output_description="the HTML page",
                is_output_required=True,
            ),
            output_kind=OutputKind.REPORT,
            since_help="a saved analysis, to report what changed since",
            needs_clusters=False,  # with --since, the clusters are derived from the earlier ones
        ),
        Command(
            "download",
            frozenset(),
            CommandUsage(
                "Get adjusted prices from Yahoo Finance",
                "holdings.csv --universe us --out prices.csv",
                output_description="the prices",
                is_output_required=True,
            ),
            input_kind=InputKind.TICKERS,
            output_kind=OutputKind.PRICES,
        ),
    )
}
