import numpy as np
import pandas as pd
import pytest

from tests.support.io_data import (
    PRICES,
    RATIOS,
    SECTORS,
    assert_features_equal,
    join_diagnostics,
    load_files,
    write_file,
)
from trendtui.engine.errors import TrendtuiError
from trendtui.engine.io.name_matching import match_names

FIRMS = RATIOS.assign(sector=SECTORS)
ROW_INDICES = np.arange(len(RATIOS))
RATIOS_WITH_CODES = RATIOS.assign(
    gvkey=[f"{7000 + row:06}" for row in ROW_INDICES],
    permno=80000 + 7 * ROW_INDICES,
    public_date=20231231,
    naics=211120 + ROW_INDICES % 3,
    cusip=[f"{row:05}E10" for row in ROW_INDICES],
    branch_id=ROW_INDICES % 5,
    fyear=2023,
)
EARLIER_RATIOS = (RATIOS * 0.9).assign(date="2023-11-30")


def format_accounting(value, unit="x", scale=1):
    return f"{value * scale:,.4f}{unit} " if value >= 0 else f"({-value * scale:,.4f}{unit})"


LAYOUTS = {
    "plain": FIRMS.to_csv(),
    "index column": FIRMS.reset_index().to_csv(),
    "screener": FIRMS.reset_index().rename(lambda row: row + 1).rename_axis("No.").to_csv(quoting=1),
    "unnamed ids": RATIOS.rename_axis(None).to_csv(),
    "R write.table": RATIOS.to_csv(sep="\t", index_label=False),
    "ids last": RATIOS.assign(Symbol=RATIOS.index).to_csv(index=False),
    "German": FIRMS.to_csv(sep=";", decimal=","),
    "codes": RATIOS_WITH_CODES.to_csv(),
    "several dates": pd.concat([RATIOS.assign(date="2023-12-31"), EARLIER_RATIOS]).to_csv(),
    "several years": pd.concat([(RATIOS * 0.9).assign(year=2022), RATIOS.assign(year=2023)]).to_csv(),
    "date per item": RATIOS.assign(listed=PRICES.index[:40]).to_csv(),
    "dates first": RATIOS.reset_index().set_index(PRICES.index[:40]).to_csv(),
    "accounting": "Peer comparison,,\n,,\n"
    + FIRMS.assign(
        pe=RATIOS.pe.map(format_accounting),
        roe=RATIOS.roe.map(lambda value: format_accounting(value, "%", 100)),
    ).to_csv()
    + "Average,1x,2%,3,4,\nSource: invented,,\n",
    "footer with a comma": RATIOS.to_csv() + "Source: ours, and theirs\n",
    "fenced, with units": "```\n" + FIRMS.to_csv().replace("\n", "\n,-,$,-,-,\n", 1) + "```\n",
    "averages between groups": RATIOS[:20].to_csv() + "Average,1,2,3,4\n" + RATIOS[20:].to_csv(header=False),
    "key and value titles": "Screen,Value\nFirms,40\nDate,2024-01-31\n\n" + FIRMS.to_csv(),
    "a remark beyond the header": RATIOS.to_csv().replace("\nF004", ",check this\nF004"),
    "transposed without text": RATIOS.T.to_csv(),
    "total in capitals": RATIOS.to_csv() + "TOTAL,1,2,3,4\n",
    "groups above the header": ",Valuation,Profit,Health,\n" + RATIOS.to_csv(),
    "units below the header": RATIOS.to_csv().replace("\n", "\n,x,%,x,USD m\n", 1),
    "headings between groups": RATIOS.to_csv().replace("\nF010", "\n\nEnergy\nF010"),
    "header repeated": RATIOS[:20].to_csv() + RATIOS[15:].to_csv(),
    "transposed": FIRMS[["sector", *RATIOS]].T.rename_axis("ticker").to_csv(),
    "long": RATIOS.rename_axis(columns="metric").stack().rename("value").to_csv(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_parse_to_same_features(tmp_path, layout):
    assert_features_equal(load_files(write_file(tmp_path, LAYOUTS[layout])))


def test_code_columns_are_preserved_and_reported(tmp_path):
    dataset = load_files(write_file(tmp_path, RATIOS_WITH_CODES.to_csv()))
    assert dataset.text_data.loc["F001", ["gvkey", "cusip"]].tolist() == ["007001", "00001E10"]
    assert all(column in join_diagnostics(dataset, "read") for column in RATIOS_WITH_CODES)
    assert dataset.categorical_columns == ()


def test_code_like_ratio_names_remain_features(tmp_path):
    names = [
        "bid_ask",
        "dividend_paid",
        "year_to_date",
        "No. of trades",
        "code_coverage",
        "days_since_update",
    ]
    frame = RATIOS.assign(
        **dict.fromkeys(names, (ROW_INDICES * 7) % 23), margin_to_date=RATIOS.roe, price=RATIOS.cash
    )
    assert_features_equal(load_files(write_file(tmp_path, frame.to_csv())), frame)


def test_boolean_category_name_sector_roles_are_inferred(tmp_path):
    frame = FIRMS.assign(
        Company=[f"Firm {row}, Inc. [b]" for row in ROW_INDICES],
        listed=np.resize(["Yes", "no", ""], 40),
        audited=ROW_INDICES % 2 == 0,
        region=np.resize(["NA", "EU"], 40),
    )
    dataset = load_files(write_file(tmp_path, frame.to_csv()))
    np.testing.assert_array_equal(
        dataset.numeric_data[["listed", "audited"]][:3].T, [[1, 0, np.nan], [1, 0, 1]]
    )
    assert (dataset.name_column, dataset.sector_column, dataset.categorical_columns) == (
        "Company",
        "sector",
        ("sector", "region"),
    )
    assert dataset.text_data.loc["F000", ["Company", "region"]].tolist() == ["Firm 0, Inc. [b]", "NA"]


@pytest.mark.parametrize(
    "content",
    [
        RATIOS.to_csv(index=False),
        RATIOS.to_csv(index=False, header=False),
        RATIOS.set_axis(range(4), axis=1).to_csv(index=False),
        RATIOS.set_axis(ROW_INDICES + 1).set_axis(range(4), axis=1).to_csv(),
        RATIOS.assign(opened=pd.Timestamp("2015") + pd.to_timedelta(ROW_INDICES * 977 % 1999, "D")).to_csv(
            index=False
        ),
        RATIOS.set_axis(pd.Index(np.resize(["High", "Low"], 40), name="risk")).to_csv(),
        RATIOS.set_axis(PRICES.index[:40]).to_csv(),
        RATIOS.assign(date="2023-12-31", sector=SECTORS).to_csv(index=False),
    ],
    ids=[
        "header",
        "no header",
        "numbered header",
        "numbered both ways",
        "date per row",
        "category",
        "dates in order",
        "one date",
    ],
)
def test_items_without_ids_are_numbered(tmp_path, content):
    dataset = load_files(write_file(tmp_path, content))
    assert dataset.items == tuple(str(row + 1) for row in ROW_INDICES)
    np.testing.assert_allclose(dataset.numeric_data, RATIOS)


def test_rows_with_missing_values_are_retained(tmp_path):
    frame = RATIOS.rename({"F005": "NA", "F006": "LOW"}).astype(object)
    frame.iloc[0], frame.iloc[3, 0], frame.iloc[4, 1] = "", "-", "pending"
    dataset = load_files(write_file(tmp_path, frame.to_csv()))
    assert dataset.items == tuple(frame.index)
    assert "6 missing values" in join_diagnostics(
        dataset, "gap"
    ) and "line 6, roe: pending" in join_diagnostics(dataset, "suspicious")


def test_category_variants_and_missing_markers_are_normalized(tmp_path):
    frame = FIRMS.assign(state=np.resize(["NM", "NC", "n/a", "TX"], 40))
    frame.loc["F000", ["sector", "roe"]] = "ENERGY.", -999
    dataset = load_files(write_file(tmp_path, frame.to_csv()))
    assert dataset.text_data.sector.tolist() == SECTORS.tolist()
    assert dataset.text_data.state[:3].tolist() == ["NM", "NC", ""]
    assert np.isnan(dataset.numeric_data.roe["F000"])


def test_two_header_rows_disambiguate_duplicate_names(tmp_path):
    years = pd.concat({"FY22": RATIOS * 0.9, "FY23": RATIOS}, axis=1)
    assert_features_equal(
        load_files(write_file(tmp_path, years.to_csv())), years.set_axis(years.columns.map(" ".join), axis=1)
    )


def test_id_column_option_selects_item_ids(tmp_path):
    assert load_files(write_file(tmp_path, RATIOS_WITH_CODES.to_csv()), id_column="GVKEY").items[:2] == (
        "007000",
        "007001",
    )


def test_duplicate_id_with_different_values_retains_both(tmp_path):
    dataset = load_files(write_file(tmp_path, RATIOS.rename({"F001": "F000"}).to_csv()))
    assert dataset.items[:2] == ("F000", "F000 (2)")
    assert "F000" in join_diagnostics(dataset, "suspicious")


def test_text_only_table_error_suggests_info(tmp_path):
    with pytest.raises(TrendtuiError, match=r"no column of numbers.*--info"):
        load_files(write_file(tmp_path, FIRMS.sector.to_csv()))


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *[(name, "BRK.B") for name in ("brk-b", "BRK_B", "BRK/B US Equity", "NYSE:BRK.B", "BRK-B.US")],
        *[("RIO.L", "RIO"), ("rio", "RIO LN Equity"), ("AAPL.O", "AAPL UW Equity"), ("5.HK", "0005.HK")],
    ],
)
def test_ticker_notation_variants_match(name, target):
    assert match_names([name], [target, "BRK.A", "A"]) == {name: target}


@pytest.mark.parametrize(
    ("names", "targets"),
    [
        (["BRK.A"], ["BRK.B", "BRK"]),
        (["RIO.L"], ["RIO.AX"]),
        (["RIO"], ["RIO.L", "RIO.AX"]),
        (["RIO.L", "RIO.AX"], ["RIO"]),
    ],
)
def test_ambiguous_tickers_do_not_match(names, targets):
    assert match_names(names, targets) == {}


def test_text_only_info_join_reports_unmatched_items(tmp_path):
    info = "My stocks\n\nName;Sector;Symbol\nA a;Energy;alda\nB;Health;BRIX.US\nC;N/A;CORV\nZ;Tech;ZED\n"
    dataset = load_files(write_file(tmp_path, PRICES.to_csv()), info=write_file(tmp_path, info, "info.csv"))
    assert dataset.text_data[dataset.sector_column].tolist() == ["Energy", "Health", "", ""]
    assert "DUNO" in join_diagnostics(dataset, "unmatched") and "ZED" in join_diagnostics(
        dataset, "unmatched"
    )


def test_transposed_info_is_joined(tmp_path):
    info = write_file(tmp_path, "ticker,ALDA,BRIX,CORV,DUNO\nsector,a,b,a,b\n", "info.csv")
    assert load_files(write_file(tmp_path, PRICES.to_csv()), info=info).text_data.sector.tolist() == list(
        "abab"
    )


def test_info_joins_features_on_shared_id_column(tmp_path):
    info = pd.DataFrame({"permno": RATIOS_WITH_CODES.permno, "staff": ROW_INDICES * 3 + 9})[::-1].to_csv(
        index=False
    )
    dataset = load_files(
        write_file(tmp_path, RATIOS_WITH_CODES.to_csv()), info=write_file(tmp_path, info, "info.csv")
    )
    assert_features_equal(dataset, RATIOS.assign(staff=ROW_INDICES * 3 + 9))


def test_sp500_ratios_join_as_info(real_data_directory):
    dataset = load_files(
        real_data_directory / "sp500/prices.csv.gz", info=real_data_directory / "sp500/ratios.csv"
    )
    assert dataset.numeric_data.shape == (443, 55)
    assert list(dataset.text_data) == ["name", "sector", "industry"]
    assert dataset.categorical_columns == ("sector",)


def test_account_and_classification_codes_are_not_features(tmp_path):
    codes = dict.fromkeys(["Acct", "GICS Sector", "ISO country", "Rank in sector"], [15, 40, 826, 276] * 10)
    dataset = load_files(write_file(tmp_path, RATIOS.assign(**codes).to_csv()))
    assert list(dataset.numeric_data) == [*RATIOS, "Rank in sector"]


@pytest.mark.parametrize("unmatched_row", ["", "ZED,Tech\n"])
def test_headerless_info_provides_sectors(tmp_path, unmatched_row):
    info = write_file(
        tmp_path, unmatched_row + "ALDA,Tech\nBRIX,Energy\nCORV,Tech\nDUNO,Energy\n", "info.csv"
    )
    dataset = load_files(write_file(tmp_path, PRICES.to_csv()), info=info)
    assert dataset.text_data[dataset.sector_column].tolist() == ["Tech", "Energy", "Tech", "Energy"]


ACCOUNT_NUMBERS = np.random.default_rng(0).integers(700_000_000, 830_000_000, len(RATIOS))


@pytest.mark.parametrize(
    ("header", "column_index"), [("CLIENTNUM", 0), ("Ref", 0), ("Ref", 2), ("ACCTNO", 4)]
)
@pytest.mark.parametrize("dtype", [int, float])
def test_account_numbers_become_item_ids(tmp_path, header, column_index, dtype):
    frame = RATIOS.copy()
    frame.insert(column_index, header, ACCOUNT_NUMBERS.astype(dtype))
    assert_features_equal(
        load_files(write_file(tmp_path, frame.to_csv(index=False))),
        RATIOS.set_axis(ACCOUNT_NUMBERS.astype(str)),
    )


@pytest.mark.parametrize(
    ("header", "values"),
    [("Revenue", ACCOUNT_NUMBERS), ("size", ACCOUNT_NUMBERS // 10 ** (np.arange(len(RATIOS)) % 3))],
)
def test_large_integer_amounts_are_features(tmp_path, header, values):
    frame = RATIOS.copy()
    frame.insert(0, header, values)
    assert header in load_files(write_file(tmp_path, frame.to_csv(index=False))).numeric_data


def test_float_ids_match_integer_ids(tmp_path):
    ids = pd.Index(ACCOUNT_NUMBERS, name="Customer ID")
    info = write_file(tmp_path, pd.DataFrame({"sector": SECTORS}, ids).to_csv(), "info.csv")
    dataset = load_files(write_file(tmp_path, RATIOS.set_axis(ids.astype(float)).to_csv()), info=str(info))
    assert dataset.text_data.sector.to_dict() == dict(zip(ids.astype(str), SECTORS, strict=True))


def test_date_column_named_metric_is_not_pivoted(tmp_path):
    rows = RATIOS.pe.rename("value").reset_index()
    two_dates = pd.concat([rows.assign(metric="2022-12-31", value=0.5), rows.assign(metric="2023-12-31")])
    dataset = load_files(write_file(tmp_path, two_dates.to_csv(index=False)), kind="features")
    assert dataset.numeric_data.value.tolist() == RATIOS.pe.tolist()
