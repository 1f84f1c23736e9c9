"""Fits NMF, Convex NMF, Convex-Hull NMF and the baseline clustering methods over a range of k.

`sweep.py` fits a method at each k, which is called a sweep. `driver.py` runs its solver, which works on the
low-rank approximation of the data from `sketch.py`.

A trend is a component (basis vector) of the factorization, not a time trend. A basket is the vector of
convex-combination coefficients that expresses one component as a weighted mean of the items.
"""

from .alternating import run_hals
from .baselines import (
    center_and_scale,
    compute_centroids,
    compute_squared_distances,
    compute_ward_labels,
    find_nearest_centroids,
    initialize_kmeans_plusplus,
    run_lloyd,
)
from .convex import build_basket_sketch, fit_convex_baskets, refit_convex_baskets
from .coordinates import compute_item_path, compute_pca_embedding, compute_trend_paths
from .fit_result import Decomposition, build_decomposition_from_labels, compute_reconstruction_error
from .label_arrays import (
    assign_by_max_weight,
    compute_contingency_matrix,
    encode_one_hot,
    find_runner_up_labels,
    map_labels,
    relabel_by_size,
    take_by_label,
)
from .projection import project_onto_trends
from .sketch import SketchedMatrix, sample_row_indices
from .sweep import add_projected_rows, attach_frame_labels, factorize, orient_items_as_rows, sweep_methods
