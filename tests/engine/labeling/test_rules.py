import numpy as np
import pandas as pd
import pytest

from trendtui.engine.labeling import format_decision_rule, get_decision_rules

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.uniform(0, 100, (900, 4)), columns=["cash", "debt", "age", "size"])
FRAME = FRAME.add_prefix("F", axis=0)


def test_rule_recovers_true_thresholds(open_data, make_decomposition):
    analysis = open_data(FRAME)
    rule = get_decision_rules(analysis, make_decomposition(1 * FRAME.eval("cash < 40 and debt > 50")))[1]
    thresholds = {
        (condition.feature, condition.is_above): condition.threshold for condition in rule.conditions
    }
    assert thresholds == pytest.approx({("cash", False): 40, ("debt", True): 50}, abs=2)
    assert min(rule.precision, rule.recall) > 0.9
    assert len(FRAME.query(format_decision_rule(analysis, rule))) == pytest.approx(180, rel=0.15)


def test_random_cluster_rule_has_low_holdout_precision(open_data, make_decomposition):
    noise = pd.DataFrame(RNG.normal(size=(150, 200))).add_prefix("ratio ").add_prefix("F", axis=0)
    rules = get_decision_rules(open_data(noise), make_decomposition(np.arange(150) % 5))
    assert len(rules) == 5 and np.mean([rule.precision for rule in rules.values()]) < 0.35


def test_rules_invariant_to_row_and_column_order(open_data, make_decomposition):
    labels = (FRAME.sum(axis=1) // 110).astype(int).to_numpy()
    reversed_rules = get_decision_rules(open_data(FRAME.iloc[::-1, ::-1]), make_decomposition(labels[::-1]))
    assert get_decision_rules(open_data(FRAME), make_decomposition(labels)) == reversed_rules
