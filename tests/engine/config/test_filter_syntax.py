"""Tests of the parser and the canonical text of a filter."""

import random
import re

import pytest

from trendtui.engine.config import (
    DEFAULT_CONFIG,
    Comparison,
    Filter,
    FilterSyntaxError,
    Operator,
    apply_options,
    format_options,
    parse_filter,
)

FRAGMENTS = [
    *"ab1 ,.%()[]<>=!\"'`“”‘’≤\\\n&é",
    "and",
    "OR",
    " and ",
    " in ",
    "not",
    "is",
    "250,000",
    "between",
]


def generate_text(generator: random.Random) -> str:
    return "".join(generator.choices(FRAGMENTS, k=generator.randint(1, 4)))


def generate_comparison(generator: random.Random) -> Comparison:
    operator = generator.choice(list(Operator))
    value_count = {Operator.MISSING: 0, Operator.NOT_MISSING: 0, Operator.IN: 3, Operator.NOT_IN: 1}.get(
        operator, 1
    )
    return Comparison(
        generate_text(generator), operator, tuple(generate_text(generator) for _ in range(value_count))
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("excess_return<-2% AND mandate==Advisory", "excess_return < -2% and mandate = Advisory"),
        ("Market Cap ≥ 250,000", "Market Cap >= 250,000"),
        ("`Return (1y)` <> 1e6", '"Return (1y)" != 1e6'),
        ("state not in [IN,OR, 'a, b']", 'state not in (IN, "OR", "a, b")'),
        (
            "fee between 1 and 2 and name contains McDonald's",
            "fee >= 1 and fee <= 2 and name contains McDonald's",
        ),
        ("industry = Oil & Gas and fee IS NOT NULL", "industry = Oil & Gas and fee is not missing"),
    ],
)
def test_text_has_canonical_form(text, expected):
    assert str(parse_filter(text)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a > 1 or b < 2", "at character 7: `or` is not supported"),
        ("a > 1 && b < 2", "Join comparisons with `and`"),
        ("a >", "at its end: expected a value"),
        ("a => 1", "at character 3: expected =, !="),
        ("a = 'x", "the quote ' is not closed"),
        ("a = ''", "`is missing`"),
        ("a = x, y", "region in (East, West)"),
        ("a in (250,000)", "250,000 is ambiguous"),
        ("a in (x", "closing parenthesis"),
        ("not a = 1", "Use !="),
        ("__import__('os').system('x')", "at character 11"),
    ],
)
def test_syntax_error_names_position_and_remedy(text, expected):
    with pytest.raises(FilterSyntaxError, match=re.escape(expected)):
        parse_filter(text)


def test_random_filters_round_trip():
    generator = random.Random(0)
    for _ in range(5000):
        item_filter = Filter(tuple(generate_comparison(generator) for _ in range(generator.randint(1, 3))))
        assert parse_filter(str(item_filter)) == item_filter


def test_random_text_round_trips_or_raises_syntax_error():
    generator, parsed_count = random.Random(1), 0
    for _ in range(5000):
        try:
            item_filter = parse_filter(f"{generate_text(generator)} = {generate_text(generator)}")
        except FilterSyntaxError:
            continue
        parsed_count += 1
        assert parse_filter(str(item_filter)) == item_filter
    assert parsed_count > 100


def test_option_is_formatted_as_canonical_text():
    assert format_options(apply_options(DEFAULT_CONFIG, {"where": "a==1"})) == {"where": "a = 1"}
