"""Builds the pages on the fitted decompositions: convergence, error by k, and the reconstruction of one item.

The *error* of a fit is the Frobenius norm of its residual.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ..analysis import Analysis
from ..config import CONSENSUS_METHOD, FACTORIZATIONS
from ..decomposition import Decomposition
from ..explanation import reconstruct_item
from ..labeling import get_cluster_id
from .blocks import (
    Chart,
    Column,
    Page,
    Paragraph,
    SideBySide,
    Span,
    TableBlock,
    Trace,
    build_muted_paragraph,
    get_cluster_style,
)
from .formatters import (
    build_numeric_column,
    build_text_column,
    format_number,
    format_two_decimals,
    get_method_name,
)
from .presenters import create_presenter

MIN_DISPLAYED_WEIGHT = 0.005  # a smaller weight would be displayed as 0.00


def build_convergence_chart(
    title: str, curves: Mapping[str, Sequence[float] | np.ndarray], x_label: str
) -> Chart:
    """Return a line chart of `curves`, which holds one value per iteration or epoch under each name."""
    traces = [
        Trace(name, np.arange(1, len(values) + 1), np.asarray(values), get_cluster_style(index))
        for index, (name, values) in enumerate(curves.items())
    ]
    return Chart(title, traces, x_label)


def build_convergence_page(analysis: Analysis, fit: Decomposition) -> Page:
    """Return the error by iteration and the convergence status of `fit`.

    The default clustering (`CONSENSUS_METHOD`) has no error history, so every factorization at the same k is plotted
    instead. Without any factorization, the error is plotted by k.
    """
    if fit.method in FACTORIZATIONS:
        curves = {f"k={fit.k}": fit.history}
        return [
            build_convergence_chart(
                f"{get_method_name(fit.method)} error", curves, _format_iteration_caption([fit])
            ),
            build_convergence_status(fit),
        ]
    method_fits = [
        method_fit
        for method_fit in analysis.method_fits
        if method_fit.k == fit.k and method_fit.method in FACTORIZATIONS
    ]
    if fit.method != CONSENSUS_METHOD or not method_fits:
        return (
            [_build_error_chart(analysis), build_convergence_status(fit)]
            if analysis.method_fits
            else [build_convergence_status(fit)]
        )
    curves = {get_method_name(method_fit.method): method_fit.history for method_fit in method_fits}
    final_errors = " · ".join(
        f"{get_method_name(method_fit.method)} {_format_error(method_fit)}" for method_fit in method_fits
    )
    unconverged_methods = [
        get_method_name(method_fit.method) for method_fit in method_fits if not method_fit.converged
    ]
    status = (
        Span(f"{', '.join(unconverged_methods)} not converged", "warn")
        if unconverged_methods
        else Span("all converged")
    )
    return [
        build_convergence_chart(f"Error at k={fit.k}", curves, _format_iteration_caption(method_fits)),
        Paragraph(status, f" · final errors: {final_errors}", is_clipped=True),
    ]


def _format_iteration_caption(fits: Sequence[Decomposition]) -> str:
    """Return the caption of a convergence chart.

    Analyses saved by 0.1.0 store the error history on each solver's own matrix, which may end below `fit.error`.
    """
    matches_final_error = all(np.allclose(fit.history[-1:], fit.error) for fit in fits)
    return "by iteration" if matches_final_error else "by iteration, on the solver's own matrix"


def build_convergence_status(fit: Decomposition) -> Paragraph:
    """Return one line with the iteration count and the final error of `fit`, and any empty clusters."""
    parts = [Span(f"k={fit.k} ")]
    if fit.method in (*FACTORIZATIONS, "kmeans"):
        status, style = ("converged in", "") if fit.converged else ("not converged after", "warn")
        parts.append(Span(f"{status} {fit.iterations} · ", style))
    parts.append(Span(f"final error {_format_error(fit)}"))
    if fit.clusters < fit.k:
        parts.append(Span(f" · only {fit.clusters} of {fit.k} groups have members", "warn"))
    return Paragraph(*parts, is_clipped=True)


def _format_error(fit: Decomposition) -> str:
    return format_two_decimals(fit.error) if fit.error < 1000 else format_number(fit.error)


def build_error_page(analysis: Analysis, selected_fit: Decomposition | None = None) -> Page:
    """Return the reconstruction error by k and method, as a chart and a table."""
    ks = sorted({fit.k for fit in analysis.method_fits})
    columns = [
        build_numeric_column(
            "k", ks, lambda k: Span(str(k), "strong" if selected_fit and k == selected_fit.k else "")
        )
    ]
    for index, (name, fits) in enumerate(_group_fits_by_method(analysis).items()):
        cells, style = [fits.get(k) for k in ks], get_cluster_style(index)
        columns.append(
            Column(
                name,
                cells,
                _format_error_cell,
                "right",
                index,
                lambda fit: fit and fit.error,
                header_style=style,
            )
        )
    needs_legend = any(not fit.converged or fit.clusters < fit.k for fit in analysis.method_fits)
    legend = [build_muted_paragraph("(n) groups with members; * not converged")] if needs_legend else []
    return [
        SideBySide([_build_error_chart(analysis)], [TableBlock("errors", columns), *legend], min_width=34)
    ]


def _build_error_chart(analysis: Analysis) -> Chart:
    traces = [
        Trace(
            name,
            np.array(list(fits)),
            np.array([fit.error for fit in fits.values()]),
            get_cluster_style(index),
        )
        for index, (name, fits) in enumerate(_group_fits_by_method(analysis).items())
    ]
    return Chart("Error against k", traces)


def _group_fits_by_method(analysis: Analysis) -> dict[str, dict[int, Decomposition]]:
    """Return `analysis.method_fits`, keyed by method display name and then by ascending k."""
    fits_by_method: dict[str, dict[int, Decomposition]] = {}
    for fit in analysis.method_fits:
        fits_by_method.setdefault(get_method_name(fit.method), {})[fit.k] = fit
    return {name: dict(sorted(fits.items())) for name, fits in fits_by_method.items()}


def _format_error_cell(fit: Decomposition | None) -> str:
    if fit is None:
        return ""
    cluster_count_prefix = f"({fit.clusters}) " if fit.clusters < fit.k else ""
    return f"{cluster_count_prefix}{'' if fit.converged else '* '}{_format_error(fit)}"


def build_fits_table(fits: Sequence[Decomposition]) -> TableBlock:
    """Return one row per fit, with its error, its convergence and its number of non-empty clusters."""
    return TableBlock(
        "fits",
        [
            build_text_column("method", [get_method_name(fit.method) for fit in fits]),
            build_numeric_column("k", [fit.k for fit in fits], str),
            build_numeric_column("error", [fit.error for fit in fits], format_two_decimals),
            build_numeric_column("iterations", [fit.iterations for fit in fits], str),
            Column(
                "converged",
                [fit.converged for fit in fits],
                lambda is_converged: "yes" if is_converged else Span("no", "warn"),
            ),
            build_numeric_column("clusters", [fit.clusters for fit in fits], str),
        ],
    )


def build_reconstruction_page(
    analysis: Analysis, fit: Decomposition, item_index: int, max_features: int | None = None
) -> Page:
    """Return a comparison of one item's preprocessed values with their reconstruction by `fit`.

    Price data gets a chart. Cross-sectional data gets a table of the item's `max_features` most extreme features.
    """
    reconstruction = reconstruct_item(analysis.preprocessed, fit, item_index)
    name, weights = reconstruction.item, fit.weights[item_index]
    terms = [
        f"{weights[label]:.2f} × trend {get_cluster_id(analysis, fit, label)}"
        for label in np.argsort(-weights).tolist()
        if weights[label] >= MIN_DISPLAYED_WEIGHT
    ]
    formula = Paragraph(Span(f"{name} ≈ {' + '.join(terms) or 'no trend'}", "muted"), is_clipped=True)
    title = f"{name} beside its reconstruction"
    return create_presenter(analysis).build_reconstruction_blocks(
        reconstruction, title, formula, max_features
    )
