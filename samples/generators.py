"""The generators of the simulated samples, by name."""

from collections.abc import Callable

from .accounts import simulate_accounts
from .market import simulate_market
from .next_period import simulate_next_quarter, simulate_next_year
from .simulation import Simulation

GENERATORS: dict[str, Callable[[], Simulation]] = {
    "market": simulate_market,
    "accounts": simulate_accounts,
    "market-next": simulate_next_year,
    "accounts-next": simulate_next_quarter,
}
