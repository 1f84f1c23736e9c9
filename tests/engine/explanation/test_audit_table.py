"""A validator can recompute every SFIT statistic from the exported audit table, as the manual describes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trendtui
from trendtui.engine import TrendtuiError
from trendtui.engine.explanation import FeatureProfile, build_audit_frame
from trendtui.engine.explanation.significance import build_cluster_effect
from trendtui.engine.storage.archive import read_archive
from trendtui.tui.cli.main import main


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """The exports for clusters that differ in a number, a category, a missing value and an interaction."""
    directory, rng = tmp_path_factory.mktemp("audit"), np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(450, 4)), columns=["risk", "equity", "fee", "cash"])
    groups = np.where(
        frame["fee"] > 0.6, "costly", np.where(frame["risk"] * frame["equity"] > 0, "fit", "unfit")
    )
    is_costly = groups == "costly"
    frame["desk"] = np.where(is_costly & (rng.random(450) < 0.7), "north", rng.choice(["south", "west"], 450))
    frame["cash"] = frame["cash"].mask(rng.random(450) < np.where(is_costly, 0.8, 0.05))
    frame.assign(review=groups).rename("AC{:03}".format).to_csv(directory / "book.csv", index_label="account")
    saved_path = str(directory / "book.trendtui")
    arguments = ["--labels", "review", "--out", str(directory / "sfit.csv"), "--save", saved_path]
    assert main(["explain", str(directory / "book.csv"), *arguments]) == 0
    assert main(["explain", saved_path, "--table", "sfit-audit", "--out", str(directory / "audit.csv")]) == 0
    return directory


def compute_sign_test_p_value(successes):
    return stats.binom.sf(successes.astype(bool).sum() - 1, len(successes), 0.5)


def recompute_statistics(rows):
    """Return the statistics of one effect from its audit `rows`. `raw_p` is its p-value before Holm's correction."""
    observed = rows[rows["observed"]]
    members, rest = observed[observed["member"]], observed[~observed["member"]]
    gains = members["loss_difference"].sort_values()
    order = rows["order"].iloc[0]
    if order == 1:
        counts = [
            [(subset["loss_difference"] > 0).sum(), (subset["loss_difference"] <= 0).sum()]
            for subset in (members, rest)
        ]
        fisher_p = stats.fisher_exact(counts, alternative="greater").pvalue
        category_p = stats.norm.cdf(stats.norm.ppf(fisher_p) / np.sqrt(2)) if rows["categorical"].all() else 0
        raw_p = max(2 * fisher_p, category_p)
    else:
        raw_p = max(
            map(
                compute_sign_test_p_value,
                [gains > 0, *(members[f"needs_{index + 1}"] for index in range(order))],
            )
        )
    rank = int(stats.binom.ppf(0.025, len(gains), 0.5))
    return pd.Series(
        {
            "median": gains.median(),
            "ci_low": gains.iloc[rank - 1],
            "ci_high": gains.iloc[-rank],
            "published_p": compute_sign_test_p_value(rows["loss_difference"][rows["member"]] > 0),
            "sign_p": compute_sign_test_p_value(gains > 0),
            "raw_p": raw_p,
            "order": order,
            "test_count": rows["test_count"].iloc[0],
        }
    )


def assert_audit_reproduces_effects(audit, expected):
    """Recompute every effect in `expected`, which is indexed by cluster and feature, from the rows of `audit`."""
    actual = audit.groupby(expected.index.names).apply(recompute_statistics).sort_values("raw_p")
    families = [actual.index.get_level_values(0), actual["order"]]
    multipliers = actual["test_count"] - actual.groupby(families).cumcount()
    holm_p = (actual["raw_p"] * multipliers).groupby(families).cummax()
    actual["p"] = np.maximum(holm_p, 2 * actual["sign_p"]).clip(upper=1)
    columns = ["median", "ci_low", "ci_high", "p", "published_p"]
    np.testing.assert_allclose(actual.loc[expected.index, columns], expected[columns], rtol=1e-5, atol=1e-30)
    assert {"risk × equity", "desk", "cash (is reported)"} <= set(expected.index.get_level_values("feature"))


def test_audit_table_reproduces_every_statistic(output_directory):
    assert_audit_reproduces_effects(
        pd.read_csv(output_directory / "audit.csv", dtype={"needs_1": "boolean", "needs_2": "boolean"}),
        pd.read_csv(output_directory / "sfit.csv", index_col=["cluster", "feature"]),
    )


def test_python_audit_frame_reproduces_every_statistic(output_directory):
    frame = pd.read_csv(output_directory / "book.csv").drop(columns="account").set_axis(range(1000, 1450))
    study = trendtui.analyze(frame, labels="review")
    audit, effects = study.sfit_audit(beta=0.05), study.explain(beta=0.05)

    effects = effects.rename(columns={"effect": "median", "low": "ci_low", "high": "ci_high"})
    assert_audit_reproduces_effects(audit, effects.set_index(["group", "feature"]))
    assert audit["member"].tolist() == (audit["item"].map(study.labels) == audit["group"]).tolist()


def test_each_item_has_one_fold(output_directory):
    folds = pd.read_csv(output_directory / "audit.csv", usecols=["item", "fold"]).drop_duplicates()
    assert folds["item"].is_unique and folds["fold"].value_counts().to_dict() == dict.fromkeys(
        range(1, 6), 90
    )


def test_irreproducible_explanation_is_rejected(output_directory):
    analysis = read_archive(output_directory / "book.trendtui")
    preprocessed, fit = analysis.preprocessed, analysis.selected_fit
    settings = replace(preprocessed.settings, seed=1, order=1)
    with pytest.raises(TrendtuiError, match="cannot be reproduced"):
        build_audit_frame(
            preprocessed.features, fit.labels, preprocessed.items, settings, analysis.get_explanation(fit)
        )


@pytest.mark.parametrize("alpha", [0.01, 0.05, 0.2])
def test_significant_interval_excludes_zero(alpha):
    profile = FeatureProfile("fee", "number", 1.0, 0.0, "higher", 0.5)
    effects = [
        build_cluster_effect(
            [profile], np.arange(size) - negative_count + 0.5, np.ones(size, bool), 0.0, alpha
        )
        for size in range(6, 50)
        for negative_count in range(size // 2)
    ]
    assert min(effect.ci[0] for effect in effects if effect.significant) > 0
