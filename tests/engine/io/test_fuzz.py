"""For any file content, the reader returns a valid result or raises `TrendtuiError`, and emits no Python warning."""

import io
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.io_data import LONG_PRICES, PRICES, RATIOS, load_files, write_file
from trendtui.engine.errors import TrendtuiError
from trendtui.engine.io.holdings import read_holdings
from trendtui.engine.io.numbers import parse_number, parse_numbers
from trendtui.engine.io.user_labels import read_labels
from trendtui.engine.preprocessing.panel import build_panel

pytestmark = pytest.mark.filterwarnings("error")

CELLS = st.sampled_from(
    [
        *(
            "",
            "",
            "Date",
            "ticker",
            "close",
            "Adj Close",
            "ret",
            "PERMNO",
            "id",
            "year",
            "metric",
            "value",
            "weight",
        ),
        *(
            "ALDA",
            "BRIX",
            "NA",
            "Total",
            "yes",
            "no",
            "sector",
            '"',
            '"a,b"',
            "é",
            "-",
            "0",
            "1",
            "2",
            "-1",
            "1.5",
        ),
        *(
            "1,234",
            "1e308",
            "1e-320",
            "inf",
            "12%",
            "(3)",
            "2023",
            "202301",
            "45000",
            "20230102",
            "2023-01-02",
        ),
        *("2023-01-03", "2023-02-31", "01/02/2023", "13/02/2023", "02/13/23", "2023-01-02 23:00", "9" * 19),
    ]
) | st.text(max_size=4)
OPTIONS = st.just({}) | st.fixed_dictionaries(
    {},
    optional={
        "kind": st.sampled_from(["prices", "returns", "percent", "features"]),
        "price_column": st.sampled_from(["close", "ALDA", "Date"]),
        "id_column": st.sampled_from(["ticker", "Date", "pe"]),
        "date_order": st.just("dmy"),
        "decimal": st.just("comma"),
        "sheet": st.just("table 2"),
    },
)
SEED_TABLES = [
    PRICES[:8].to_csv(),
    LONG_PRICES[:12].to_csv(index=False),
    RATIOS[:6].to_csv(),
    PRICES[:5].T.to_csv(),
]


@st.composite
def draw_mutated_table(draw):
    rows = [line.split(",") for line in draw(st.sampled_from(SEED_TABLES)).splitlines()]
    for _ in range(draw(st.integers(1, 5))):
        row, column = draw(st.integers(0, len(rows) - 1)), draw(st.integers(0, 4))
        edit, cell = draw(st.sampled_from(["cell", "column", "insert", "copy", "cut"])), draw(CELLS)
        if edit == "insert":
            rows.insert(row, draw(st.lists(CELLS, max_size=6)))
        elif edit == "copy":
            rows = [[*cells, *cells[column:]] for cells in rows]
        elif edit == "cut":
            rows = rows[: row + 1]
        else:
            for cells in rows[row : row + 1 if edit == "cell" else None]:
                cells[column : column + 1] = [cell]
    return rows


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("any")


@pytest.fixture(scope="module")
def prices_path(data_directory):
    return write_file(data_directory, PRICES.to_csv(), "prices.csv")


def check_load_invariants(*paths, **options):
    with suppress(TrendtuiError):
        dataset = load_files(*paths, **options)
        assert len(set(dataset.items)) == len(dataset.items) >= 2
        assert all(isinstance(item, str) for item in dataset.items)
        assert dataset.text_data.index.equals(
            dataset.numeric_data.index
        ) and not dataset.text_data.isna().any(axis=None)
        assert not np.isinf(dataset.numeric_data.to_numpy(dtype=float)).any()
        if dataset.series is not None:
            assert dataset.series.index.is_monotonic_increasing and dataset.series.index.is_unique
            assert tuple(dataset.series.columns) == dataset.items
            assert np.isfinite(build_panel(dataset).log_prices).all()


@settings(max_examples=40)
@given(
    draw_mutated_table() | st.lists(st.lists(CELLS, max_size=5), max_size=8), st.sampled_from(",;\t"), OPTIONS
)
def test_arbitrary_table_loads_or_raises_domain_error(data_directory, prices_path, rows, delimiter, options):
    path = write_file(data_directory, "\n".join(map(delimiter.join, rows)))
    check_load_invariants(path, **options)
    check_load_invariants(prices_path, path)
    check_load_invariants(prices_path, info=path)
    with suppress(TrendtuiError):
        holdings = read_holdings(path, list(PRICES))
        assert np.isfinite([*holdings.weights.values(), *holdings.unmatched.values()]).all()
    with suppress(TrendtuiError):
        assert set(read_labels(str(path), load_files(prices_path)).label_by_item) <= set(PRICES)


def serialize_prices(writer):
    buffer = io.BytesIO()
    getattr(PRICES[:5], writer)(buffer)
    return buffer.getvalue()


@settings(max_examples=50)
@given(
    st.sampled_from(
        [
            b"",
            b"\x1f\x8b",
            b"\xff\xfe",
            SEED_TABLES[0].encode(),
            serialize_prices("to_parquet"),
            serialize_prices("to_excel"),
        ]
    ),
    st.floats(0, 1),
    st.binary(max_size=30),
    st.booleans(),
)
def test_arbitrary_bytes_load_or_raise_domain_error(
    data_directory, original, relative_offset, noise, is_truncated
):
    offset = int(relative_offset * len(original))
    check_load_invariants(
        write_file(
            data_directory,
            original[:offset] + noise + (b"" if is_truncated else original[offset + len(noise) :]),
        )
    )


@settings(max_examples=80)
@given(
    st.from_regex(r"\$?[-+]?[0-9.,]{1,8}(e-?[0-9])?( €)?", fullmatch=True),
    st.sampled_from(["point", "comma"]),
)
def test_scalar_and_vectorized_number_parsers_agree(text, decimal):
    scalar_value = parse_number(text, decimal)
    vectorized_value = parse_numbers(pa.array([text, "n/a"]), decimal)[0][0]
    np.testing.assert_equal(
        vectorized_value, scalar_value if scalar_value is not None and abs(scalar_value) <= 1e38 else np.nan
    )
