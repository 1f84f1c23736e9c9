"""Writes simulated prices and a simulated dated table whose clusters change on a known date."""

import numpy as np
import pandas as pd

DAYS = pd.bdate_range("2020-01-01", "2021-12-31", name="date")
QUARTER_ENDS = pd.date_range("2021-03-31", periods=4, freq="QE")


def write_prices(path, *, scramble_after=None, last_date=None):
    """Write 36 stocks in three clusters of 15, 12 and 9. S35 is listed only from July 2020.

    After `scramble_after`, the returns of the stocks are permuted, which gives other clusters.
    """
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], [15, 12, 9])
    returns = 0.01 * (rng.normal(size=(len(DAYS), 3))[:, labels] + rng.normal(size=(len(DAYS), 36)))
    if scramble_after:
        is_later = scramble_after < DAYS
        returns[is_later] = returns[is_later][:, rng.permutation(36)]
    prices = pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), DAYS, [f"S{index:02}" for index in range(36)])
    prices.loc[:"2020-06-30", "S35"] = np.nan
    prices.loc[:last_date].round(4).to_csv(path)
    return str(path)


def write_dated_table(path):
    """Write four quarters of 90 firms in three clusters.

    F00 moves from the largest cluster to the smallest in the last quarter, and F01 to F05 first report in the third.
    """
    rng = np.random.default_rng(0)
    values = rng.normal(size=(90, 4)) + 8 * np.eye(3, 4)[np.repeat([0, 1, 2], [45, 28, 17])]
    firms = pd.Index([f"F{index:02}" for index in range(90)], name="firm")
    frames = []
    for quarter_index, day in enumerate(QUARTER_ENDS):
        frame = pd.DataFrame(
            values + rng.normal(0, 0.1, values.shape), firms, ["margin", "debt", "growth", "cash"]
        )
        if quarter_index == 3:
            frame.loc["F00"] = [0, 0, 8, 0]
        frames.append(frame.round(3).assign(date=day).drop(firms[1:6] if quarter_index < 2 else []))
    pd.concat(frames).to_csv(path)
    return str(path)
