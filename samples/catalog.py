"""Lists the bundled samples. This module is cheap to import, so that the app's first frame can show them."""

from pathlib import Path

SAMPLE_DESCRIPTIONS = {
    "sp500": "443 real S&P 500 stocks, 2007 to 2016",
    "market": "400 simulated stocks whose trends cut across sectors",
    "dow": "28 Dow Jones stocks in 2014",
    "currencies": "27 currencies against the euro, 2015 to 2024",
    "accounts": "simulated wealth-management accounts, by their ratios",
    "account-values": "simulated monthly account values, to find underperformers",
    "market-next": "market in the next year, to compare with it",
    "accounts-next": "accounts in the next quarter, to compare with it",
}

# The one sample that is a table by date, which the reader turns into metrics as it would a file.
ACCOUNT_VALUES_NAME = "account-values"

SAMPLES_DIRECTORY = Path(__file__).parent

# For each real sample: the prices file, the info file, and the info column that is used as the sector.
REAL_SAMPLES = {
    "sp500": (SAMPLES_DIRECTORY / "sp500.csv.gz", SAMPLES_DIRECTORY / "sp500_info.csv", "sector"),
    "dow": (SAMPLES_DIRECTORY / "dow.csv", SAMPLES_DIRECTORY / "dow_info.csv", "sector"),
    "currencies": (SAMPLES_DIRECTORY / "currencies.csv", SAMPLES_DIRECTORY / "currencies_info.csv", "region"),
}

# A fictional taxable account in stocks of `sp500`. `--holdings` accepts this name instead of a path.
SAMPLE_HOLDINGS_NAME = "sp500-holdings"
SAMPLE_HOLDINGS_FILE = SAMPLES_DIRECTORY / "sp500_invented_holdings.csv"
