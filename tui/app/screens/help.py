"""Builds the help page: the workflows, the key bindings and the glossary."""

from collections.abc import Mapping, Sequence

from ....engine.reporting.blocks import Block, Column, Heading, Page, Paragraph, SideBySide, Span, TableBlock
from ..action_spec import ActionGroup
from ..actions import format_key, get_available_actions
from ..preferences import get_preferences_path

# The steps of each workflow, as pairs of an action id and a description.
_WORKFLOWS = {
    "From your holdings to trades": (
        ("open_file", "Open prices. No file? Pane 1 has samples."),
        ("download", "Or download prices for your tickers."),
        ("holdings", "Name your broker's file: see its risk, and trades."),
        ("raise_limit", "Allow more trading; the answer follows."),
        ("edit_trade", "Resize a trade; the figures follow."),
        ("export", "Export the trades."),
        ("backtest", "See how such trades did in the past."),
    ),
    "From last time to this time": (
        ("open_file", "Open the analysis that you saved."),
        ("compare", "Name the later data: see what changed."),
        ("carry_on", "Carry on with it, under the same names."),
        ("misfits", "List the items that fit their group worst."),
        ("report", "Write the report."),
        ("save", "Save the analysis for next time."),
    ),
}
_GLOSSARY = {
    "Group": "Stocks that move together, or rows of a table that are alike. A dot (·) marks an item in none.",
    "k": "The number of groups. Several are tried, and one is suggested.",
    "Verdict": (
        "Whether to believe the groups on screen. Strong: they stand well out from what chance gives. "
        "Weak: a little. None: not at all. Overlapping: a table has no gaps, so its groups only "
        "describe it. The trust page has the evidence."
    ),
    "Blend": "An item's shares of the groups.",
    "Stays": "How often an item stays with its group when the data is resampled.",
    "3 4 [k=5] 6": "In the grid, each of these columns has the item's group when there are that many groups.",
    "▲ ▼": "In the grid, a value among the highest or the lowest 2.5% of its column.",
    "Filter": "Comparisons joined by and, such as: fee > 100 and region in (East, West). Tab completes a name.",
    "Members, rest": "A feature's typical (median) value inside the group and outside it, in your own units.",
    "Effect": (
        "How much one feature alone helps to tell a group's members from the rest (the SFIT test). ├─●─┤ "
        "draws the range in which it very likely lies. a × b means two features that matter only together."
    ),
    "p": "The chance of so large an effect if the feature meant nothing. Under 0.05 counts as significant.",
    "Misfit": "An item unlike the rest of its group.",
    "NMF, C-NMF, CH-NMF": (
        "Three other ways to find groups. In Convex NMF each trend is a basket of real items; in Convex-Hull "
        "NMF, of the most extreme ones. k-means, Ward and DBSCAN are plain clusterings."
    ),
    "Error": "How far a method's fit is from the data. It always falls as k grows, so it cannot choose k.",
}
_PRICE_GLOSSARY = {
    "Trend": "A basket of stocks whose returns the members of a group follow.",
    "Volatility": "How much a portfolio's value swings in a year. It is the risk that the goals lower.",
    "Share of risk": (
        "How much of those swings comes from one stock or trend. A stock's share can far exceed its weight, and even "
        "its group's share, since part of it is its own or belongs to other trends."
    ),
    "Goal": (
        "What a portfolio is for. min-risk: the smallest swings. diversified: the most evenly spread risk. "
        "track: to follow a benchmark with few stocks. picks: a few stocks from each group."
    ),
    "Turnover": "The share of your holdings that the trades may sell.",
    "Cap": "The most that one stock, or one group, may be of the portfolio.",
    "bp": "A basis point is a hundredth of a percent: 10 bp is 1 in cost for each 1,000 traded.",
    "Backtest": "Each portfolio is built on earlier years alone, and scored on the year that followed.",
}


def build_help_page(keys_by_action: Mapping[str, Sequence[str]], *, is_cross_section: bool) -> Page:
    actions_by_group = get_available_actions(is_cross_section=is_cross_section)
    terms = _GLOSSARY if is_cross_section else _GLOSSARY | _PRICE_GLOSSARY

    def build_workflow_table(title: str) -> list[Block]:
        rows = [(keys_by_action[action_id][:1], description) for action_id, description in _WORKFLOWS[title]]
        return _build_key_table(title, rows)

    def build_action_tables(groups: Sequence[ActionGroup]) -> list[Block]:
        blocks = []
        for group in groups:
            rows = [(keys_by_action[action.id], action.description) for action in actions_by_group[group]]
            blocks += _build_key_table(group.value, rows)
        return blocks

    groups, (investing, monitoring) = list(actions_by_group), map(build_workflow_table, _WORKFLOWS)
    return [
        *(monitoring if is_cross_section else [SideBySide(investing, monitoring, min_width=52)]),
        SideBySide(build_action_tables(groups[:3]), build_action_tables(groups[3:]), min_width=52),
        Heading("What the figures mean"),
        *(Paragraph(Span(f"{term}. ", "strong"), meaning, bullet="• ") for term, meaning in terms.items()),
        Heading("Preferences"),
        Paragraph(f"The theme, the plots' characters and the keys can be set in {get_preferences_path()}."),
    ]


def _build_key_table(title: str, rows: Sequence[tuple[Sequence[str], str]]) -> list[Block]:
    key_labels = [" ".join(map(format_key, keys)) for keys, _ in rows]
    columns = [
        Column("keys", key_labels, lambda text: Span(text, "strong")),
        Column("action", [description for _, description in rows], min_width=20),
    ]
    return [Heading(title), TableBlock(title, columns, has_header=False)]
