"""Simulates a stock market whose trends are independent of its sectors."""

import numpy as np
import pandas as pd

from .simulation import Simulation

# The suffix of the company names in each sector.
SECTORS = {
    "Consumer": "Brands",
    "Energy": "Petroleum",
    "Financials": "Bancorp",
    "Health Care": "Medical",
    "Industrials": "Works",
    "Materials": "Minerals",
    "Technology": "Systems",
    "Utilities": "Power",
}
# Each ratio's median, and the standard deviation of its logarithm.
TREND_RATIOS = {
    "pe": (18.0, 0.30),
    "div_yield": (0.02, 0.40),
    "debt_to_equity": (0.8, 0.45),
    "net_margin": (0.09, 0.35),
    "rd_to_sales": (0.03, 0.55),
    "foreign_sales": (0.15, 0.28),
}
NOISE_RATIOS = {"current_ratio": (1.6, 0.30), "asset_turnover": (0.8, 0.35)}
CONSONANTS, VOWELS = "BCDFGHJKLMNPQRSTVWXZ", "AEIOU"
DEFAULT_TREND_STRENGTH = 0.6
BATCH_SIZE = 1_000  # the number of stocks simulated at a time, which bounds the temporary arrays


def simulate_market(
    stock_count: int = 400,
    day_count: int = 1_258,
    cluster_count: int = 6,
    seed: int = 0,
    *,
    trend_strength: float = DEFAULT_TREND_STRENGTH,
) -> Simulation:
    """Return daily prices with sectors and ratios. With `cluster_count=0`, returns are only market and noise.

    `trend_strength` is the standard deviation of a stock's trend relative to that of its idiosyncratic noise.
    """
    rng = np.random.default_rng(seed)
    cumulative_sizes = np.cumsum(rng.uniform(1, 2, max(cluster_count, 1)))
    labels = rng.permutation(
        np.searchsorted(cumulative_sizes / cumulative_sizes[-1], (np.arange(stock_count) + 0.5) / stock_count)
    )
    sector_indices = rng.integers(len(SECTORS), size=stock_count)
    tickers = _generate_tickers(stock_count, rng)
    prices = simulate_prices(labels, sector_indices, cluster_count, day_count, trend_strength, rng)
    sector_names = np.array(list(SECTORS))[sector_indices]
    name_endings = rng.choice(["a", "ex", "ia", "on", "is", "ora", "ent"], stock_count)
    companies = [
        f"{ticker.title()}{ending} {SECTORS[sector]}"
        for ticker, ending, sector in zip(tickers, name_endings, sector_names, strict=True)
    ]
    dates = pd.bdate_range(end="2024-12-31", periods=day_count)
    description = (
        f"Simulated from seed {seed}, with {cluster_count} planted trends. "
        "Every company and figure is invented."
    )
    return Simulation(
        name="market (simulated)",
        description=description,
        prices=pd.DataFrame(prices.T, index=dates, columns=tickers, copy=False),
        numeric_columns=pd.DataFrame(_simulate_ratios(labels, cluster_count, rng), index=tickers),
        text_columns=pd.DataFrame({"name": companies, "sector": sector_names}, index=tickers),
        categorical_column_names=("sector",),
        labels=labels,
    )


def simulate_prices(
    labels: np.ndarray,
    sector_indices: np.ndarray,
    cluster_count: int,
    day_count: int,
    trend_strength: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return prices (stocks × days) driven by the market, the stock's trend, a weak sector factor and noise."""
    stock_count = len(labels)

    def sample_shocks(row_count: int) -> np.ndarray:
        return rng.standard_t(5, (row_count, day_count)) * np.sqrt(3 / 5)

    volatility_multiplier = np.exp(0.3 * np.sin(np.linspace(0, 9, day_count) + rng.uniform(0, 2 * np.pi)))
    market_returns = 0.04 + 0.8 * volatility_multiplier * sample_shocks(1)
    trends = trend_strength * sample_shocks(cluster_count) if cluster_count else np.zeros((1, day_count))
    sector_returns = (0.2 * trend_strength if cluster_count else 0.0) * sample_shocks(len(SECTORS))
    prices = np.empty((stock_count, day_count))
    for start in range(0, stock_count, BATCH_SIZE):
        batch = slice(start, start + BATCH_SIZE)
        batch_size = len(labels[batch])
        beta, trend_loading = rng.uniform(0.7, 1.3, (2, batch_size, 1))
        returns = (
            beta * market_returns
            + trend_loading * trends[labels[batch]]
            + sector_returns[sector_indices[batch]]
        )
        returns = (returns + sample_shocks(batch_size)) * rng.lognormal(np.log(0.011), 0.2, (batch_size, 1))
        prices[batch] = rng.lognormal(np.log(60), 0.5, (batch_size, 1)) * np.exp(returns.cumsum(axis=1))
    return prices


def _generate_tickers(ticker_count: int, rng: np.random.Generator) -> list[str]:
    """Return unique, pronounceable tickers in alphabetical order."""
    alphabets = [CONSONANTS, VOWELS, "LMNRS", CONSONANTS]
    while np.prod([len(letters) for letters in alphabets]) < ticker_count:
        alphabets.append(VOWELS if alphabets[-1] == CONSONANTS else CONSONANTS)
    shape = [len(letters) for letters in alphabets]
    codes = np.sort(rng.choice(np.prod(shape), ticker_count, replace=False))
    letter_indices = np.column_stack(np.unravel_index(codes, shape))
    return [
        "".join(letters[index] for letters, index in zip(alphabets, row, strict=True))
        for row in letter_indices
    ]


def _simulate_ratios(
    labels: np.ndarray, cluster_count: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return log-normal ratios by name. Each trend raises one of `TREND_RATIOS` and lowers another."""
    ratios = TREND_RATIOS | NOISE_RATIOS
    scores = rng.standard_normal((len(ratios), len(labels)))
    if cluster_count:
        stock_indices, trend_ratio_count = np.arange(len(labels)), len(TREND_RATIOS)
        scores[labels % trend_ratio_count, stock_indices] += 2.5
        scores[(labels + 1 + labels // trend_ratio_count) % trend_ratio_count, stock_indices] -= 2.0
    return {
        name: np.round(median * np.exp(log_std * score), 4)
        for (name, (median, log_std)), score in zip(ratios.items(), scores, strict=True)
    }
