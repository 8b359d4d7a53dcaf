"""Users' arrays and tables as plain numbers, whatever holds them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


def as_numbers(name: str, given: Any, *, complete: bool = True) -> np.ndarray:
    """Return any array, table or sparse matrix as floats.

    Missing entries are refused if it must be `complete`, and otherwise become NaN.
    """
    refuse_index_column(name, given)
    try:
        values = np.asarray(given.toarray() if sparse.issparse(given) else given)
    except ValueError as error:
        raise ValueError(f"{name} must have equally long rows.") from error
    if values.dtype.kind in "cmM":
        raise ValueError(f"{name} must hold real numbers, not {values.dtype}.")
    if values.dtype.kind not in "biuf":
        values = np.where(pd.isna(values), np.nan, values.astype(object))
    try:
        values = values.astype(float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must hold only numbers: {error}. Code text as numbers, and move a column of "
            "names to the index."
        ) from error
    if np.ma.is_masked(given):
        values[np.ma.getmaskarray(given)] = np.nan
    if complete and not np.isfinite(values).all():
        raise ValueError(
            f"{name} has a missing or infinite entry (NaN, NA or masked) at position "
            f"{np.argwhere(~np.isfinite(values))[0].tolist()}. Drop or fill such entries."
        )
    return values


def refuse_index_column(name: str, given: Any) -> None:
    """Refuse a table in which `pandas.read_csv` took the saved index for data."""
    if isinstance(given, pd.DataFrame) and "Unnamed: 0" in list(given.columns):
        raise ValueError(
            f"{name} has a column 'Unnamed: 0', which is a saved index. Read it with index_col=0."
        )


def as_sparse(name: str, given: Any) -> sparse.csr_array:
    """Return a copy of a matrix in sparse form, without expanding one that is sparse already."""
    values = given if sparse.issparse(given) else as_numbers(name, given)
    if values.ndim != 2:
        raise ValueError(f"{name} must be a matrix, got shape {values.shape}.")
    matrix = sparse.csr_array(values, copy=True)
    if not np.isfinite(matrix.data).all():
        raise ValueError(f"{name} holds NaN or infinity. Fill such entries.")
    return matrix


def as_bits(observed: Any) -> np.ndarray | None:
    """Read binary observations that are coded 0/1 or -1/+1."""
    if observed is None:
        return None
    values = as_numbers("observed", observed)
    if not (np.isin(values, (0, 1)).all() or np.isin(values, (-1, 1)).all()):
        raise ValueError("observed must hold only 0 and 1, or only -1 and +1.")
    return values > 0


def site_indices(name: str, given: Any, n: int, width: int | None = None) -> np.ndarray:
    """Return a user's table of site numbers, or say what is wrong with it."""
    wanted = (
        f"{name} must have shape (rows, {width or 'sites per row'}) and hold site numbers "
        f"from 0 to {n - 1}"
    )
    if sparse.issparse(given):
        raise ValueError(f"{wanted}. It cannot be a sparse matrix: list each row's sites.")
    rows = as_numbers(name, given)
    if rows.ndim != 2 or rows.shape[1] != (width or rows.shape[1]):
        raise ValueError(f"{wanted}, but has shape {rows.shape}.")
    if (strays := rows[~np.isin(rows, np.arange(n))]).size:
        raise ValueError(f"{wanted}, but holds {strays[0]:g}.")
    if rows.size and rows.shape[1] == n > 2 and rows.max() <= 1:
        raise ValueError(f"{wanted}, but is a matrix of 0 and 1: list each row's sites.")
    return rows.astype(int)
