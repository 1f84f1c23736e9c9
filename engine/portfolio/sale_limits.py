"""The constraints that depend on which account and lot a sale takes: the cap on gains, and a household's withdrawal.

A position's realized gain is piecewise linear in the weight sold, with each lot's gain rate as a slope. It is not
convex if a lot has a lower rate than an earlier one, so the solvers use one of two convex models of it:

- the convex hull, which never exceeds the gain, and so proves that a problem is infeasible;
- a majorant, which equals the gain at given sales and is never below it, so that its solutions satisfy the cap.

Each linear piece of a model is a tranche. Rates rise within a position, so a solver takes its tranches in order.
An account's budget is a non-negative variable that bounds its net gain from above, and the cap limits their sum.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from ..cache import cached_property
from .account import Account
from .tax_lots import TaxLots, sum_preceding

SALE_TOLERANCE = 1e-9  # a smaller weight is floating-point error
# Among the allocations with the lowest taxable gains, this weight prefers those that sell least in taxable accounts.
TIE_BREAK_WEIGHT = 1e-4


@dataclass(frozen=True, eq=False)
class SaleRows:
    """`SaleLimits` as linear constraints on a solver's variables, followed by the auxiliary variables.

    The auxiliary variables, all non-negative, are the weight sold from each tranche of `tranche_indices`, and then any
    budgets for the accounts' gains. The rows of `inequalities` are the gains of each of `SaleLimits.gain_accounts`,
    each withdrawal, and the sum of the budgets.
    """

    inequalities: Any  # sparse; `inequalities @ variables <= limits`
    limits: np.ndarray
    equalities: Any  # sparse; `equalities @ variables == totals`
    totals: np.ndarray
    max_amounts: np.ndarray  # of the auxiliary variables
    tranche_indices: np.ndarray


@dataclass(frozen=True, eq=False)
class SaleLimits:
    """The limits, with one convex model of the gains. Amounts are weights."""

    lots: TaxLots  # those that may be sold, with rates of 0 in tax-exempt accounts
    tranches: TaxLots
    gain_offsets: np.ndarray  # each account's gains under the model if nothing is sold
    max_gains: float  # for the sum of the accounts' positive net gains; infinite without a cap
    required_sales: np.ndarray  # by account, to fund its withdrawal
    is_taxable: np.ndarray  # by account
    item_count: int

    @classmethod
    def from_account(cls, account: Account, max_gains: float, cost_rate: float) -> "SaleLimits":
        """Return the limits with the convex hull as their model. A cap stops sales at a taxable lot without a cost.

        `max_gains` is a weight, and `cost_rate` is the cost as a fraction of each amount traded.
        """
        lots = account.lots
        gain_rates = np.where(account.is_taxable[lots.account_indices], lots.gain_rates, 0)
        lacks_cost = np.isnan(gain_rates)
        is_blocked = (lacks_cost | (sum_preceding(1.0 * lacks_cost, lots.is_first) > 0)) & (
            max_gains < np.inf
        )
        # Without a cap, the rates only decide which account sells, and an unknown cost counts as 0.
        lots = replace(lots, gain_rates=np.where(lacks_cost, 1, gain_rates)).select(~is_blocked)
        lots = lots.merge_equal_rates()
        hull_rates = lots.gain_rates.copy()
        for position in _list_nonconvex_positions(lots):
            hull_rates[position] = scipy.optimize.isotonic_regression(
                lots.gain_rates[position], weights=lots.weights[position]
            ).x
        # A single account's withdrawal is implied by the total weight.
        withdrawals = np.maximum(-account.deposit_weights, 0) * account.is_household
        return cls(
            lots,
            replace(lots, gain_rates=hull_rates).merge_equal_rates(),
            np.zeros(len(account.names)),
            max_gains,
            withdrawals / (1 - cost_rate),
            account.is_taxable,
            len(account.initial_weights),
        )

    @property
    def is_capped(self) -> bool:
        return self.max_gains < np.inf

    @property
    def is_active(self) -> bool:
        """Whether the limits can exclude any sales."""
        return self.is_capped or bool(self.required_sales.any())

    @property
    def is_exact(self) -> bool:
        """Whether the capped gains are convex, so that the convex hull equals them."""
        return not (self.is_capped and _list_nonconvex_positions(self.lots))

    @cached_property
    def gain_accounts(self) -> np.ndarray:
        """The indices of the accounts whose sales can change the capped gains."""
        return np.unique(self.lots.account_indices[(self.lots.gain_rates != 0) & self.is_capped])

    @cached_property
    def sellable_weights(self) -> np.ndarray:
        """The weight that may be sold, as accounts × items."""
        return self._sum_by_position(self.tranches.weights)

    def compute_gains(self, position_sales: np.ndarray) -> float:
        """Return the exact sum of the accounts' positive net gains."""
        return float(self.lots.compute_account_gains(position_sales).clip(0).sum())

    def compute_violation(self, position_sales: np.ndarray) -> float:
        """Return the most by which `position_sales` exceed the cap or leave a withdrawal unfunded."""
        shortfall = float((self.required_sales - position_sales.sum(axis=1)).max())
        return max(self.compute_gains(position_sales) - self.max_gains, shortfall)

    def majorize_at(self, position_sales: np.ndarray) -> "SaleLimits":
        """Return a copy whose model is a convex upper bound on the gains, and equals them at `position_sales`.

        Beyond the last lot sold, each rate is raised to the highest so far. Before it, each is lowered to the lowest
        that follows, and the difference is charged as an offset.
        """
        lots, gain_rates = self.lots, self.lots.gain_rates.copy()
        sold_weights = lots.split_sales(position_sales)
        for position in _list_nonconvex_positions(lots):
            pivot = position.start + max(int(np.sum(sold_weights[position] > SALE_TOLERANCE)) - 1, 0)
            later, earlier = slice(pivot, position.stop), slice(position.start, pivot + 1)
            gain_rates[later] = np.maximum.accumulate(gain_rates[later])
            gain_rates[earlier] = np.minimum.accumulate(gain_rates[earlier][::-1])[::-1]
        offsets = np.maximum(lots.gain_rates - gain_rates, 0) * lots.weights
        return replace(
            self,
            tranches=replace(lots, gain_rates=gain_rates).merge_equal_rates(),
            gain_offsets=np.bincount(lots.account_indices, offsets, len(self.gain_offsets)),
        )

    def is_satisfied_greedily(self, sales: np.ndarray) -> bool:
        """Return whether each item's `sales` satisfy the limits if they take the tranches in order of preference."""
        tranches, account_count = self.tranches, len(self.gain_offsets)
        sold_weights = self._fill_tranches(sales, self._preferred_order)
        gains = np.bincount(tranches.account_indices, tranches.gain_rates * sold_weights, account_count)
        account_sales = np.bincount(tranches.account_indices, sold_weights, account_count)
        return bool(
            (gains + self.gain_offsets).clip(0).sum() <= self.max_gains + SALE_TOLERANCE
            and (account_sales >= self.required_sales - SALE_TOLERANCE).all()
        )

    def allocate_sales(self, sales: np.ndarray) -> np.ndarray:
        """Divide each item's `sales` among the accounts, and return accounts × items.

        An account with a withdrawal sells first, then the tax-exempt ones, and then the lowest gain rates. If that
        exceeds the cap, a linear program finds the division with the lowest gains.
        """
        sold_weights = self._fill_tranches(sales, self._preferred_order)
        if not self.is_satisfied_greedily(sales):
            rows = self.build_rows(np.zeros(0, dtype=int), sales, 0, is_minimizing=True)
            if len(rows.tranche_indices) and (solution := self.minimize_gains(rows)) is not None:
                sold_weights[rows.tranche_indices] = solution[: len(rows.tranche_indices)]
        return self._sum_by_position(sold_weights)

    def minimize_gains(
        self, rows: SaleRows, inequalities: Any = None, equalities: Any = None, max_amounts: Any = ()
    ) -> np.ndarray | None:
        """Return the variables that minimize the sum of the budgets of `rows`, or None if none are feasible.

        `inequalities` and `equalities` are pairs of a matrix and its right-hand side, for the solver's own variables,
        whose upper bounds are `max_amounts`.
        """
        max_amounts = np.append(max_amounts, rows.max_amounts)
        inequalities = append_rows(inequalities, rows.inequalities, rows.limits, is_sparse=True)
        equalities = append_rows(equalities, rows.equalities, rows.totals, is_sparse=True)
        tranches = self.tranches.select(rows.tranche_indices)
        auxiliary_costs = np.append(
            TIE_BREAK_WEIGHT
            * self.is_taxable[tranches.account_indices]
            * (len(max_amounts) == len(rows.max_amounts)),
            np.ones(len(self.gain_accounts)),
        )
        solution = scipy.optimize.linprog(
            np.pad(auxiliary_costs, (len(max_amounts) - len(auxiliary_costs), 0)),
            *inequalities,
            *equalities,
            bounds=np.column_stack([np.zeros(len(max_amounts)), max_amounts]),
            options={"primal_feasibility_tolerance": SALE_TOLERANCE},
        )
        return solution.x if solution.success else None

    def build_rows(
        self,
        sale_indices: np.ndarray,
        forced_sales: np.ndarray,
        first_column: int,
        *,
        is_minimizing: bool = False,
    ) -> SaleRows:
        """Return the limits as linear constraints.

        The solver's last variables, from `first_column`, are the sales of the items at `sale_indices` beyond their
        `forced_sales`. With `is_minimizing`, every account has a budget, and the cap is omitted.
        """
        tranches, gain_row_count = self.tranches, len(self.gain_accounts)
        column_by_item = np.full(self.item_count, -1)
        column_by_item[sale_indices] = first_column + np.arange(len(sale_indices))
        is_sold = (column_by_item >= 0) | (forced_sales > 0)
        # An item with one tranche needs no auxiliary variable, because its sale is that of the tranche.
        is_split = is_sold & (np.bincount(tranches.item_indices, minlength=self.item_count) > 1)
        tranche_indices = np.flatnonzero(is_split[tranches.item_indices])
        columns = column_by_item[tranches.item_indices]
        columns[tranche_indices] = first_column + len(sale_indices) + np.arange(len(tranche_indices))
        constants = np.where(is_split, 0, forced_sales)[tranches.item_indices]
        # With one account, or a cap of 0, the cap is equivalent to the same cap on each account.
        has_budgets = is_minimizing or (gain_row_count > 1 and self.max_gains > 0)
        budget_count = gain_row_count if has_budgets else 0
        budget_columns = first_column + len(sale_indices) + len(tranche_indices) + np.arange(budget_count)
        column_count = first_column + len(sale_indices) + len(tranche_indices) + budget_count

        withdrawal_accounts = np.flatnonzero(self.required_sales)
        gain_limits = (0 if has_budgets else self.max_gains) - self.gain_offsets[self.gain_accounts]
        limits = np.concatenate([gain_limits, -self.required_sales[withdrawal_accounts]])
        entries = [(np.arange(budget_count), budget_columns, -np.ones(budget_count))]
        for account_indices, first_row, coefficients in (
            (self.gain_accounts, 0, tranches.gain_rates),
            (withdrawal_accounts, gain_row_count, -np.ones(len(columns))),
        ):
            row_by_account = np.full(len(self.gain_offsets), -1)
            row_by_account[account_indices] = first_row + np.arange(len(account_indices))
            rows = row_by_account[tranches.account_indices]
            limits -= np.bincount(rows + 1, coefficients * constants, len(limits) + 1)[1:]
            is_entry = (rows >= 0) & (columns >= 0)
            entries.append((rows[is_entry], columns[is_entry], coefficients[is_entry]))
        if has_budgets and not is_minimizing:
            entries.append((np.full(budget_count, len(limits)), budget_columns, np.ones(budget_count)))
            limits = np.append(limits, self.max_gains)

        # The tranches of a split item sum to its sale.
        row_by_item = is_split.cumsum() - 1
        free_items = np.flatnonzero(is_split & (column_by_item >= 0))
        sum_entries = [
            (
                row_by_item[tranches.item_indices[tranche_indices]],
                columns[tranche_indices],
                np.ones(len(tranche_indices)),
            ),
            (row_by_item[free_items], column_by_item[free_items], -np.ones(len(free_items))),
        ]
        return SaleRows(
            _build_sparse_matrix(entries, (len(limits), column_count)),
            limits,
            _build_sparse_matrix(sum_entries, (int(is_split.sum()), column_count)),
            forced_sales[is_split],
            np.append(tranches.weights[tranche_indices], np.full(budget_count, np.inf)),
            tranche_indices,
        )

    def compute_marginal_costs(self, sales: np.ndarray, duals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each item's dual cost of the last and of the next unit sold, from the `duals` of `SaleRows.limits`."""
        tranches, withdrawal_accounts = self.tranches, np.flatnonzero(self.required_sales)
        gain_duals, withdrawal_duals = np.zeros((2, len(self.gain_offsets)))
        gain_duals[self.gain_accounts] = duals[: len(self.gain_accounts)]
        withdrawal_duals[withdrawal_accounts] = duals[len(self.gain_accounts) :][: len(withdrawal_accounts)]
        costs = (
            gain_duals[tranches.account_indices] * tranches.gain_rates
            - withdrawal_duals[tranches.account_indices]
        )
        sold_weights = self._fill_tranches(sales, np.lexsort((costs, tranches.item_indices)))
        last_costs, next_costs = np.full(self.item_count, -np.inf), np.full(self.item_count, np.inf)
        np.maximum.at(last_costs, tranches.item_indices[sold_weights > 0], costs[sold_weights > 0])
        is_available = sold_weights < tranches.weights
        np.minimum.at(next_costs, tranches.item_indices[is_available], costs[is_available])
        return last_costs, next_costs

    @cached_property
    def _preferred_order(self) -> np.ndarray:
        tranches = self.tranches
        return np.lexsort(
            (
                tranches.gain_rates,
                self.is_taxable[tranches.account_indices],
                self.required_sales[tranches.account_indices] == 0,
                tranches.item_indices,
            )
        )

    def _fill_tranches(self, sales: np.ndarray, order: np.ndarray) -> np.ndarray:
        """Return the weight sold from each tranche, if `sales` take them in `order`, which is sorted by item."""
        item_indices, weights = self.tranches.item_indices[order], self.tranches.weights[order]
        preceding_weights = sum_preceding(weights, np.diff(item_indices, prepend=-1) != 0)
        sold_weights = np.empty(len(order))
        sold_weights[order] = (sales[item_indices] - preceding_weights).clip(0, weights)
        return sold_weights

    def _sum_by_position(self, tranche_weights: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(self.gain_offsets), self.item_count))
        np.add.at(sums, (self.tranches.account_indices, self.tranches.item_indices), tranche_weights)
        return sums


def append_rows(
    rows: tuple[np.ndarray, np.ndarray] | None, matrix: Any, right_side: np.ndarray, *, is_sparse: bool
) -> tuple[Any, np.ndarray]:
    """Return the dense `rows`, a matrix and its right-hand side, padded with zeros and followed by the sparse ones."""
    first_matrix, first_side = rows or (np.zeros((0, 0)), np.zeros(0))
    if is_sparse:
        row_indices, column_indices = np.nonzero(first_matrix)
        entries = [
            (row_indices, column_indices, first_matrix[row_indices, column_indices]),
            (matrix.row + len(first_matrix), matrix.col, matrix.data),
        ]
        stacked = _build_sparse_matrix(
            entries, (len(first_matrix) + matrix.shape[0], matrix.shape[1])
        ).tocsc()
    else:
        padded = np.pad(first_matrix, ((0, 0), (0, matrix.shape[1] - first_matrix.shape[1])))
        stacked = np.asfortranarray(np.vstack([padded, matrix.toarray()]))
    return stacked, np.append(first_side, right_side)


def _list_nonconvex_positions(lots: TaxLots) -> list[slice]:
    """Return the positions in which some lot has a lower gain rate than the one before it."""
    indices = np.flatnonzero(~lots.is_first & (np.diff(lots.gain_rates, prepend=0) < 0))
    positions = zip(lots.account_indices[indices].tolist(), lots.item_indices[indices].tolist(), strict=True)
    return [lots.slices[position] for position in dict.fromkeys(positions)]


def _build_sparse_matrix(
    entries: list[tuple[np.ndarray, np.ndarray, np.ndarray]], shape: tuple[int, int]
) -> Any:
    """Return the matrix of `entries`, which are triples of row indices, column indices and values."""
    rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
    return scipy.sparse.coo_matrix((values, (rows, columns)), shape)
