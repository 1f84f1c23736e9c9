"""The sentences that compare a backtest's portfolio and clusters with their baselines.

The key "trends" denotes trendtui's own clustering, as opposed to the baselines. *Separation* is the mean correlation of
returns within clusters minus that between clusters.
"""

from collections.abc import Container, Iterator

from .backtest_scores import PORTFOLIO_DISPLAY_NAMES, OutOfSampleScore, TrackRecord

# A difference within either tolerance is reported as a tie.
TIE_RELATIVE_TOLERANCE, TIE_ABSOLUTE_TOLERANCE = 0.03, 0.001
# Clusters do not persist if their separation is below this value, or below this multiple of that of random labels.
MIN_SEPARATION, MIN_RATIO_TO_RANDOM = 0.005, 2
HINDSIGHT_BIAS_NOTE = (
    "Today's holdings carry hindsight: they were chosen knowing how these years went, which flatters their "
    "return above all."
)


def select_tested_and_baseline(portfolio_names: Container[str]) -> tuple[str, str]:
    """Return the names of the portfolio under test and of its baseline."""
    if "traded" in portfolio_names:
        return "traded", "held"
    return "trends", "benchmark" if "benchmark" in portfolio_names else "equal"


def summarize_portfolios(goal: str, portfolios: dict[str, TrackRecord], benchmark_name: str) -> Iterator[str]:
    """Yield sentences that compare the tested portfolio's risk and return with its baseline and other clusterings."""
    tested_name, baseline_name = select_tested_and_baseline(portfolios)
    tested, baseline = portfolios[tested_name], portfolios[baseline_name]
    subject = "Traded afresh from today's weights in each window, the" if tested_name == "traded" else "The"
    volatility, annual_return = tested.performance.volatility, tested.performance.annual_return
    return_comparison = _select_comparison_text(
        annual_return, baseline.performance.annual_return, "more", "about as much", "less"
    )
    baseline_title = (
        benchmark_name if baseline_name == "benchmark" else PORTFOLIO_DISPLAY_NAMES[baseline_name]
    )
    yield (
        f"{subject} portfolio was {_describe_relative_volatility(tested, baseline)} "
        f"{baseline_title}, {volatility:.1%} a year against "
        f"{baseline.performance.volatility:.1%}. It earned {return_comparison} after costs: "
        f"{annual_return:z.1%} a year against {baseline.performance.annual_return:z.1%}."
    )
    if goal == "track":
        yield f"Its tracking error against {benchmark_name} was {tested.tracking_error:.1%} a year."
    yield (
        f"Its volatility was forecast at {tested.forecast_volatility:.1%} on average, "
        f"and came out at {volatility:.1%}."
    )
    if tested_name == "traded":
        yield HINDSIGHT_BIAS_NOTE
    elif name := next((name for name in ("sectors", "ward") if name in portfolios), ""):
        alternative = portfolios[name]
        yield (
            f"The portfolio by trends was {_describe_relative_volatility(tested, alternative)} "
            f"the one by {PORTFOLIO_DISPLAY_NAMES[name]}: "
            f"{volatility:.1%} a year against {alternative.performance.volatility:.1%}, earning "
            f"{annual_return:z.1%} against {alternative.performance.annual_return:z.1%}."
        )


def summarize_clusterings(clustering_scores: dict[str, OutOfSampleScore]) -> Iterator[str]:
    """Yield sentences that compare the trends' separation with that of the baseline clusterings."""
    separation = clustering_scores["trends"].separation
    if separation is None:
        yield "The trends' separation cannot be measured: that needs pairs within and across groups."
        return
    if separation <= max(
        MIN_RATIO_TO_RANDOM * abs(clustering_scores["random"].separation or 0), MIN_SEPARATION
    ):
        yield f"The trends do not last: their separation, {separation:z.3f}, is about that of random groups."
    for name in ("sectors", "ward"):
        if (
            name in clustering_scores
            and (baseline_separation := clustering_scores[name].separation) is not None
        ):
            comparison = _select_comparison_text(
                separation, baseline_separation, "beat", "are level with", "lose to"
            )
            yield (
                f"Trends {comparison} {PORTFOLIO_DISPLAY_NAMES[name]} on separation: "
                f"{separation:z.3f} against {baseline_separation:z.3f}."
            )


def _describe_relative_volatility(tested: TrackRecord, baseline: TrackRecord) -> str:
    return _select_comparison_text(
        tested.performance.volatility,
        baseline.performance.volatility,
        "more volatile than",
        "as volatile as",
        "less volatile than",
    )


def _select_comparison_text(
    value: float, baseline: float, higher_text: str, tie_text: str, lower_text: str
) -> str:
    if abs(value - baseline) <= max(TIE_RELATIVE_TOLERANCE * abs(baseline), TIE_ABSOLUTE_TOLERANCE):
        return tie_text
    return higher_text if value > baseline else lower_text
