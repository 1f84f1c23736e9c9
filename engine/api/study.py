"""`Study`, the main class of the Python API, and the functions that create one."""

import os
import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, TypeAlias, Unpack, overload

import pandas as pd

from ..analysis import Analysis
from ..commands import (
    COMMANDS,
    CommandInputs,
    InputKind,
    OutputKind,
    against,
    assign,
    backtest,
    compare,
    explain,
    misfits,
    movers,
    portfolio,
    review,
    timeline,
)
from ..commands.compare import CompareResult
from ..commands.explain import ExplainResult
from ..commands.review import ReviewQueueResult
from ..config import ARCHIVE_SUFFIX, OPTIONS, InMemoryInput, expand_path, is_archive, reset_options
from ..dataset import Dataset, Diagnostic
from ..errors import TrendtuiError
from ..monitoring import get_fitted_model
from ..pipeline.dated_tables import inherit_performance_options
from ..pipeline.filtering import override_filter, resolve_new_items_filter
from ..pipeline.loader import create_analysis, open_analysis, open_for_comparison
from ..portfolio import forecast_covariance
from ..progress import NULL_MONITOR
from ..reporting.exports import validate_report_path
from ..storage import check_archive_name, check_output_path, write_atomically
from ..storage.archive import serialize_analysis
from .item_keys import ItemKeys, load_dataset_with_keys
from .keywords import apply_keyword_arguments, build_config, get_study_method_options
from .rendering import render_error_messages, render_method_error_messages, render_text
from .study_attributes import StudyAttributes
from .study_results import (
    StudyAccounts,
    StudyBacktest,
    StudyContingency,
    StudyExplanation,
    StudyHoldingsReview,
    StudyMisfits,
    StudyMovers,
    StudyPortfolio,
    StudyResult,
    StudyTimeline,
    build_user_frames,
    wrap_portfolio_result,
    wrap_result,
)

PathLike = str | os.PathLike[str]
HoldingsInput: TypeAlias = "PathLike | Mapping[Any, float] | pd.Series | pd.DataFrame"


@render_error_messages()
def analyze(data: Any, **options: Any) -> "Study":
    """Cluster the items of a DataFrame, of files or of a sample, and validate the clusters.

    `data` holds prices or returns over time, or one row of features per item. The keywords are the command-line
    options, with `start` and `end` for `--from` and `--to`: `analyze(prices, info=sectors, k=range(3, 9))`.
    """
    config = build_config(data, options, OPTIONS, "analyze")
    if not isinstance(config.source.data[0], InMemoryInput):
        return Study(open_analysis(config))
    config, dataset, item_keys = load_dataset_with_keys(config)
    display = replace(config.display, has_integer_items=item_keys.has_integer_keys)
    return Study(create_analysis(dataset, replace(config, display=display)), item_keys)


@render_error_messages()
def load(path: PathLike, **options: Any) -> "Study":
    """Open a saved analysis with its stored results. The keywords override its stored options."""
    if not isinstance(path, str | os.PathLike) or not is_archive(os.fspath(path)):
        raise TrendtuiError(f"load() takes the path of a {ARCHIVE_SUFFIX} file. To open data, use analyze().")
    return Study(open_analysis(build_config(path, options, OPTIONS, "load")))


@render_method_error_messages
class Study(StudyAttributes):
    """The clusters of one dataset, as `analyze` and `load` return them.

    An *item* is a stock or a row of a table. A *group* is a cluster: it has an integer label, a letter and a name. For
    prices, each cluster has a *trend*, the common factor of its members' returns.

    A study is immutable: `use` and `rename` return a new one.
    """

    def use(self, grouping: str) -> "Study":
        """Return the study of another fitted clustering, such as "cnmf:5" or "consensus:7"."""
        return Study(self._apply_keywords({"use": grouping}, {"use"}, "use"), self._item_keys)

    def rename(self, names: Mapping[str, str]) -> "Study":
        """Return the study with custom cluster names, by letter: `{"A": "Chips"}`. "" restores the automatic name."""
        return Study(self._apply_keywords({"names": names}, {"names"}, "rename"), self._item_keys)

    def explain(self, **options: Any) -> pd.DataFrame:
        """Return a row per cluster and feature or significant interaction, with its effect, interval and p-value.

        The test is the Single Feature Introduction Test (SFIT), with false-positive controls.
        """
        return self._attach_verdict(build_user_frames(self._run_explain(options), self._item_keys)["effects"])

    def sfit_audit(self, **options: Any) -> pd.DataFrame:
        """Return the data from which every median, interval and p-value of `explain(**options)` can be recomputed.

        There is one row per group, effect and item, with its fold and its loss difference. The classifier is trained
        again. docs/explaining.md defines the columns.
        """
        result = self._run_explain(options)
        frame = explain.compute_audit_frame(result.analysis, result.fit).rename(columns={"cluster": "group"})
        return self._attach_verdict(self._item_keys.restore_user_keys(frame))

    def against(self, column: "str | pd.Series | None" = None) -> StudyContingency:
        """Cross-tabulate the clusters against reference values, such as a sector or an outcome.

        `column` is a Series indexed by item, or the name of a column, which is then excluded from the features.
        """
        if isinstance(column, pd.Series):
            analysis, reference = self._analysis, self._align_to_items(column)
        else:
            analysis, reference = (
                self._apply_keywords({"against": column} if column else {}, {"against"}, "against"),
                None,
            )
        result = against.compute_result(COMMANDS["against"].prepare(analysis), NULL_MONITOR, reference)
        return StudyContingency(result, self._item_keys)

    @overload
    def portfolio(
        self,
        *,
        holdings: None = None,
        by_account: Literal[False] = False,
        account: None = None,
        **options: Any,
    ) -> StudyPortfolio: ...
    @overload
    def portfolio(
        self, *, holdings: HoldingsInput, by_account: Literal[False] = False, **options: Any
    ) -> StudyHoldingsReview: ...
    @overload
    def portfolio(self, *, account: str, **options: Any) -> StudyHoldingsReview: ...
    @overload
    def portfolio(
        self, *, by_account: Literal[True], account: None = None, **options: Any
    ) -> StudyAccounts: ...
    @overload
    def portfolio(self, **options: Any) -> StudyPortfolio | StudyAccounts: ...
    def portfolio(self, **options: Any) -> StudyPortfolio | StudyAccounts:
        """Build a portfolio or, with `holdings`, review them and propose trades. Keywords set the goal and constraints.

        The static type follows the keywords of this call alone. If `holdings` or `by_account` comes from `analyze` or
        a saved analysis, the result is still a `StudyHoldingsReview` or `StudyAccounts`: narrow it with `isinstance`.
        """
        result = portfolio.compute_result(self._prepare_command("portfolio", options), NULL_MONITOR)
        return wrap_portfolio_result(result, self._item_keys)

    def covariance(self) -> pd.DataFrame:
        """Return the risk model's forecast of the annualized covariance of returns, as items × items."""
        covariance = forecast_covariance(self._analysis, self._fit)
        items = self._item_keys.to_user_index(covariance.index).rename(None)
        return covariance.set_axis(items).set_axis(items, axis="columns")

    def backtest(self, **options: Any) -> StudyBacktest:
        """Run a walk-forward backtest of the portfolio or the trades. The clusters are refitted in each window."""
        result = backtest.compute_result(self._prepare_command("backtest", options), NULL_MONITOR)
        return StudyBacktest(result, self._item_keys)

    def movers(self) -> pd.DataFrame:
        """Return the stocks that changed cluster within the date range, indexed by item."""
        result = movers.compute_result(self._prepare_command("movers", {}), NULL_MONITOR)
        return self._attach_verdict(build_user_frames(result, self._item_keys)["movers"])

    def misfits(self) -> pd.DataFrame:
        """Return each item's outlier score and its reasons, by descending score."""
        result = misfits.compute_result(self._prepare_command("misfits", {}), NULL_MONITOR)
        return self._attach_verdict(build_user_frames(result, self._item_keys)["misfits"])

    def timeline(self, *, since: "Study | PathLike | None" = None, **options: Any) -> StudyTimeline:
        """Return the trends, or the clusters of a dated table, by `period`. `since` supplies an earlier study's model.

        For prices, `item` adds one stock's membership weights through time, and `holdings` their risk by trend.
        """
        earlier = None if since is None else _resolve_study(since, "since")._analysis
        analysis = self._prepare_command("timeline", options, earlier=earlier)
        return StudyTimeline(timeline.compute_result(analysis, NULL_MONITOR, earlier), self._item_keys)

    def review(self, *, seed: int | None = None, **options: Any) -> "StudyReview":
        """Draw `sample` items from all the clusters, and estimate how often each of the `decisions` on them occurs.

        `decisions` is a path, a DataFrame, or a dict or Series of decisions by item. Another `seed` draws another
        sample from the same clusters.
        """
        analysis = self._prepare_command("review", options)
        if seed is not None:
            analysis = replace(analysis, config=OPTIONS["seed"].set_value(analysis.config, seed))
        return StudyReview(review.compute_result(analysis, NULL_MONITOR), self._item_keys)

    def assign(self, new: Any, **options: Any) -> pd.DataFrame:
        """Predict the cluster of each item of `new`, with no refit; -1 is unassigned.

        The keywords are read options, and `where`, which replaces the study's filter for the new items.
        """
        analysis, dataset, item_keys = self._load_new_items(new, options, "assign")
        analysis = COMMANDS["assign"].prepare(analysis, new_dataset=dataset)
        result = assign.compute_result(analysis, NULL_MONITOR, dataset)
        _warn_on_suspicious_data(result.get_diagnostics())
        return self._attach_verdict(build_user_frames(result, item_keys)["placements"])

    def transform(self, new: Any, **options: Any) -> pd.DataFrame:
        """Return the membership weights of `new`, as items × labels, with no refit. Keywords are as in `assign`."""
        analysis, dataset, item_keys = self._load_new_items(new, options, "transform")
        memberships = get_fitted_model(resolve_new_items_filter(analysis, dataset), self._fit).transform(
            dataset
        )
        _warn_on_suspicious_data(dataset.diagnostics + memberships.diagnostics)
        items = item_keys.to_user_index(dataset.items)
        return pd.DataFrame(memberships.weights, items).rename_axis(columns="label")

    def compare(self, earlier: "Study | PathLike", **options: Any) -> "StudyComparison":
        """Return the changes since `earlier`, which is a study or the path of a saved analysis."""
        earlier = _resolve_study(earlier, "earlier")
        analysis = self._prepare_command("compare", options, earlier=earlier._analysis)
        result = compare.compute_result(analysis, NULL_MONITOR, earlier._analysis)
        return StudyComparison(result, self._item_keys, earlier._item_keys)

    @overload
    def run(self, job: Literal["against"], **options: Any) -> StudyContingency: ...
    @overload
    def run(self, job: Literal["backtest"], **options: Any) -> StudyBacktest: ...
    @overload
    def run(self, job: Literal["explain"], **options: Any) -> StudyExplanation: ...
    @overload
    def run(self, job: Literal["misfits"], **options: Any) -> StudyMisfits: ...
    @overload
    def run(self, job: Literal["movers"], **options: Any) -> StudyMovers: ...
    @overload
    def run(self, job: Literal["portfolio"], **options: Any) -> StudyPortfolio | StudyAccounts: ...
    @overload
    def run(self, job: str, **options: Any) -> StudyResult: ...
    def run(self, job: str, **options: Any) -> StudyResult:
        """Run the command named `job`, which must need no other input: `run("misfits")` prints as that command does."""
        command_names = [
            name
            for name, command in COMMANDS.items()
            if command.input_kind is InputKind.DATA and command.output_kind is OutputKind.TABLE
        ]
        if job not in command_names:
            raise TrendtuiError(f"run() has no command {job!r}. It has: {', '.join(command_names)}.")
        command = COMMANDS[job]
        result = command.run(self._apply_keywords(options, get_study_method_options(command), job))
        if isinstance(result, ReviewQueueResult):
            return StudyReview(result, self._item_keys)
        return wrap_result(result, self._item_keys)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the data, options and results to `path`, which ends in .trendtui. `force` replaces an existing file."""
        output_path = expand_path(os.fspath(path))
        check_archive_name(output_path)
        write_atomically(output_path, serialize_analysis(self._analysis), overwrite=force)

    def report(
        self, path: PathLike, *, since: "Study | PathLike | None" = None, force: bool = False, **options: Any
    ) -> None:
        """Write the HTML report, with the changes `since` an earlier study. Keywords set the title or holdings."""
        from ..commands import report

        analysis = self._apply_keywords(options, get_study_method_options(COMMANDS["report"]), "report")
        output_path = expand_path(os.fspath(path))
        validate_report_path(output_path)
        check_output_path(output_path, overwrite=force, input_paths=analysis.config.input_paths)
        earlier = None if since is None else _resolve_study(since, "since")._analysis
        analysis = COMMANDS["report"].prepare(analysis, earlier=earlier)
        result = report.compute_result(analysis, NULL_MONITOR, earlier)
        _warn_on_suspicious_data([*result.warnings, *result.analysis.decision_diagnostics])
        write_atomically(output_path, result.value, overwrite=force)

    def _align_to_items(self, values: pd.Series) -> pd.Series:
        """Return `values` reindexed by the study's items."""
        items = self._items
        # Ids from a file are strings, even if pandas parsed the caller's as numbers.
        if items.inferred_type == "string":
            values = values.set_axis(values.index.astype(str))
        if not values.index.is_unique or not items.isin(values.index).any():
            raise TrendtuiError(f"The Series needs a unique index of item ids, such as {items[0]!r}.")
        return values.reindex(items).rename("value" if values.name is None else values.name)

    def _prepare_command(
        self, name: str, arguments: Mapping[str, Any], **inputs: Unpack[CommandInputs]
    ) -> Analysis:
        """Return the analysis to pass to `compute_result` of the command `name`, with keyword `arguments` applied."""
        command = COMMANDS[name]
        return command.prepare(
            self._apply_keywords(arguments, get_study_method_options(command), name), **inputs
        )

    def _run_explain(self, arguments: Mapping[str, Any]) -> ExplainResult:
        result = explain.compute_result(self._prepare_command("explain", arguments), NULL_MONITOR)
        if not arguments:  # cache the default explanation, so that it is computed once and `save` includes it
            self._analysis = self._analysis.merge_results(result.analysis.results)
        return result

    def _load_new_items(
        self, new_data: Any, arguments: Mapping[str, Any], caller: str
    ) -> tuple[Analysis, Dataset, ItemKeys]:
        """Return the analysis with any filter in `arguments`, the new dataset, and its item keys."""
        if isinstance(new_data, pd.Series) and not self._analysis.preprocessed.panel:  # one row of features
            new_data = new_data.to_frame().T.infer_objects()
        config = build_config(new_data, arguments, get_study_method_options(COMMANDS["assign"]), caller)
        config = inherit_performance_options(config, self._analysis.dataset)
        _, dataset, item_keys = load_dataset_with_keys(config, for_prediction=True)
        return override_filter(self._analysis, config), dataset, item_keys

    def _attach_verdict(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame` with the verdict in `attrs["verdict"]`."""
        frame.attrs["verdict"] = self.verdict
        return frame

    def _apply_keywords(
        self, arguments: Mapping[str, Any], allowed_options: Collection[str], caller: str
    ) -> Analysis:
        """Return the analysis with a method's keyword `arguments` applied, keeping the results that are still valid."""
        config = replace(reset_options(self._analysis.config, ["decisions"]), explicit_options=frozenset())
        config = apply_keyword_arguments(config, arguments, allowed_options, caller)
        if arguments.keys() & {"holdings", "decisions"}:
            config = self._item_keys.align_auxiliary_frames(config)
        return open_for_comparison(config, earlier=self._analysis)


class StudyComparison(StudyResult):
    """The changes since an earlier study."""

    study: Study  # the later study, with the earlier cluster ids and names; save it for the next period
    moved: pd.DataFrame  # indexed by item: its labels `from` and `to`, and the `changes` in its values
    largest_changes: pd.DataFrame  # indexed by item, whether or not it moved
    groups: pd.DataFrame  # one row per cluster, with its growth, splits and drift
    entered: list[Any]  # the items that only the later data has
    left: list[Any]  # the items that only the earlier data has
    newly_matching: list[Any]  # the items of both periods' data that only the later filter selects
    no_longer_matching: list[Any]  # those that only the earlier filter selects

    def __init__(self, result: CompareResult, item_keys: ItemKeys, earlier_item_keys: ItemKeys) -> None:
        super().__init__(result)
        frames = build_user_frames(result, item_keys)
        self.study = Study(result.analysis, item_keys)
        self.moved = frames["moved"]
        self.largest_changes = frames["largest_changes"]
        self.groups = frames["groups"]
        self.entered = item_keys.to_user_index(result.value.entered).tolist()
        self.left = earlier_item_keys.to_user_index(result.value.exited).tolist()
        self.newly_matching = item_keys.to_user_index(result.value.newly_matching).tolist()
        self.no_longer_matching = earlier_item_keys.to_user_index(result.value.no_longer_matching).tolist()


class StudyReview(StudyResult):
    """A sample to review, and the estimates from the decisions so far."""

    study: Study  # holds the sample size and the decisions; save it, report on it or add decisions to it
    # Indexed by item, in the order of review: `group` (a label), `decision`, `note`, `date`.
    queue: pd.DataFrame
    estimates: pd.DataFrame  # indexed by decision: its `share` of all items, with `ci_low` and `ci_high`
    by_group: pd.DataFrame  # the same, with one row per decision and cluster

    def __init__(self, result: ReviewQueueResult, item_keys: ItemKeys) -> None:
        super().__init__(result)
        frames = build_user_frames(result, item_keys)
        self.study = Study(result.analysis, item_keys)
        self.queue = frames["queue"]
        self.estimates = frames["estimates"]
        self.by_group = frames["by_group"]


def _warn_on_suspicious_data(diagnostics: Iterable[Diagnostic]) -> None:
    """Emit a warning for each diagnostic that may invalidate a result, because a DataFrame cannot show it."""
    for diagnostic in diagnostics:
        if diagnostic.category == "suspicious":
            warnings.warn(render_text(diagnostic.message), stacklevel=4)


def _resolve_study(study: Study | PathLike, keyword: str) -> Study:
    if isinstance(study, Study):
        return study
    if not isinstance(study, str | os.PathLike):
        raise TrendtuiError(
            f"{keyword} is a {type(study).__name__}. Pass a Study, or the path of a saved analysis."
        )
    return load(study)
