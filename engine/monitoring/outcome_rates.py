"""Ranks the clusters by the rate of a contingency table's outcome."""

from typing import NamedTuple

from .contingency import ContingencyTable, ValueRate


class OutcomeRates(NamedTuple):
    by_cluster: list[ValueRate]  # by descending proportion, with the unassigned items last
    overall_rate: float  # see `ValueRate.overall_proportion`


def compute_outcome_rates(contingency: ContingencyTable) -> OutcomeRates | None:
    """Return the rates of `contingency.outcome`, or None if there is no outcome."""
    rates = [rate for rate in contingency.rates if rate.value == contingency.outcome]
    if not rates:
        return None
    rates.sort(key=lambda rate: (rate.label < 0, -rate.proportion))
    return OutcomeRates(rates, rates[0].overall_proportion)
