"""Undo a global sign or label symmetry in a trace."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations
from typing import Literal

import numpy as np
import xarray as xr

from pymc_strongrs.statistics.replicas import Replicas
from pymc_strongrs.statistics.symmetry import LabelSymmetry, SignSymmetry, Symmetry
from pymc_strongrs.statistics.trace import SAMPLE_DIMS, Trace, read_signal, restore_sample_dims
from pymc_strongrs.statistics.values import Support, blocks

DECISIVE_RATIO = 2.0  # The change in a variable's variance that shows how it relates to labels.
MAX_EVIDENCE_DRAWS = 50  # For each chain.


def align[T: Trace](
    idata: T,
    var_name: str | None = None,
    *,
    symmetry: Literal["sign", "labels"] | None = None,
    label_dims: str | Iterable[str] | None = None,
    support: Sequence[float] | None = None,
) -> T:
    """Undo the signal's global sign symmetry or label switching, draw by draw.

    Each draw is flipped or relabelled to agree best with a reference made from the draws. If
    the trace has a truth, the common gauge is the one that the truth is already in, so
    `nishimori` and `fds` remain valid. Control chains are aligned too.

    Align only a model that has the symmetry. On any other it distorts the posterior.

    Parameters
    ----------
    idata, var_name, support
        As in `multioverlaps`.
    symmetry : {"sign", "labels"}, optional
        By default ``"sign"`` for two values or a support centred on zero, and ``"labels"`` for
        any other finite alphabet.
    label_dims : str or sequence of str, optional
        The dimensions of other variables that are indexed by label, such as those of mixture
        means; ``()`` for none. By default, those as long as the alphabet along which some
        variable clearly switches with the labels. A warning names any that stay in doubt.

    Returns
    -------
    DataTree or Dataset
        A copy, which shares unchanged variables with ``idata``. The posterior's attributes
        ``aligned``, ``aligned_symmetry`` and ``aligned_dims`` say what was done.

    Examples
    --------
    >>> draws = np.array([[[1, 1, -1]] * 4, [[-1, -1, 1]] * 4])
    >>> posterior = xr.Dataset({"sigma": (("chain", "draw", "site"), draws)})
    >>> align(posterior)["sigma"].values[:, 0]
    array([[-1, -1,  1],
           [-1, -1,  1]])
    """
    signal = read_signal(idata, var_name, support)
    resolved = signal.support()
    kind = symmetry or _default_symmetry(resolved)
    group = _symmetry_group(kind, resolved)
    reference = group.reference(Replicas(signal.draws.values, resolved))
    # The truth is matched like any draw, and then that move is undone on everything.
    gauge = None
    if signal.truth is not None:
        gauge = np.argsort(group.match(signal.truth.reshape(1, -1), reference)[0])

    def align_signal(dataset: xr.Dataset) -> tuple[xr.Dataset, np.ndarray]:
        draws = dataset[signal.name].transpose(*signal.draws.dims)
        values, moves = _align_draws(draws.values, group, reference, gauge)
        aligned = draws.copy(data=values).transpose(*dataset[signal.name].dims)
        return dataset.assign({signal.name: aligned}), moves

    posterior, moves = align_signal(signal.posterior)
    if label_dims is not None:
        dims = _check_label_dims(posterior, signal.name, label_dims, moves.shape[-1])
    elif kind == "labels" or resolved.levels == 2:
        dims = _find_label_dims(posterior, signal.name, moves)
    else:
        dims = []
    posterior = _relabel(posterior, dims, moves).assign_attrs(
        aligned=signal.name, aligned_symmetry=kind, aligned_dims=", ".join(map(str, dims))
    )

    if isinstance(idata, xr.Dataset):
        return posterior  # type: ignore[return-value]
    result = idata.copy()
    result.children.get("posterior", result).dataset = posterior
    if "control" in result.children and signal.name in result.children["control"]:
        control, moves = align_signal(restore_sample_dims(result.children["control"].to_dataset()))
        result.children["control"].dataset = _relabel(control, dims, moves)
    return result


def _default_symmetry(support: Support) -> str:
    if support.levels == 2 or support.low == -support.high:
        return "sign"
    if support.levels == 0:
        raise ValueError(
            f"The support {support} is not centred on zero, so no symmetry is assumed. Pass "
            "`symmetry='sign'` if the model is unchanged by reflection about its middle."
        )
    return "labels"


def _symmetry_group(kind: str, support: Support) -> Symmetry:
    if kind == "sign":
        return SignSymmetry(support)
    if kind != "labels":
        raise ValueError(f"`symmetry` must be 'sign' or 'labels', got {kind!r}.")
    if support.levels == 0:
        raise ValueError("A continuous signal has no labels to permute. Use `symmetry='sign'`.")
    return LabelSymmetry(support)


def _align_draws(
    draws: np.ndarray, group: Symmetry, reference: np.ndarray, gauge: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Give the aligned draws, and the moves of shape (chain, draw, label)."""
    aligned = np.empty(draws.shape, draws.dtype)
    all_moves = []
    for chain, target in zip(draws, aligned, strict=True):
        for block in blocks(len(chain), reference.size):
            flat = chain[block].reshape(-1, reference.shape[-1])
            moves = group.match(flat, reference)
            all_moves.append(moves if gauge is None else gauge[moves])
            target[block] = group.apply(flat, all_moves[-1]).reshape(chain[block].shape)
    return aligned, np.concatenate(all_moves).reshape(*draws.shape[:2], -1)


def _permute(variable: xr.DataArray, dims: Iterable[Hashable], moves: np.ndarray) -> xr.DataArray:
    """Carry a variable's entries along with their labels."""
    ordered = variable.transpose(*SAMPLE_DIMS, ...)
    values, sources = ordered.values, np.argsort(moves, axis=-1)
    for axis in ordered.get_axis_num(list(dims)):
        others = tuple(other for other in range(2, values.ndim) if other != axis)
        values = np.take_along_axis(values, np.expand_dims(sources, others), axis)
    return ordered.copy(data=values).transpose(*variable.dims)


def _sampled_variables(dataset: xr.Dataset) -> dict[Hashable, xr.DataArray]:
    return {name: array for name, array in dataset.items() if set(SAMPLE_DIMS) <= set(array.dims)}


def _relabel(dataset: xr.Dataset, dims: list[Hashable], moves: np.ndarray) -> xr.Dataset:
    return dataset.assign(
        {
            name: _permute(variable, shared, moves)
            for name, variable in _sampled_variables(dataset).items()
            if (shared := [dim for dim in dims if dim in variable.dims])
        }
    )


def _candidate_dims(posterior: xr.Dataset, name: str, n_labels: int) -> list[Hashable]:
    sizes = posterior.sizes
    return [dim for dim in sizes if sizes[dim] == n_labels and dim not in posterior[name].dims]


def _check_label_dims(
    posterior: xr.Dataset, name: str, label_dims: str | Iterable[str], n_labels: int
) -> list[Hashable]:
    dims = [label_dims] if isinstance(label_dims, str) else list(label_dims)
    candidates = _candidate_dims(posterior, name, n_labels)
    if unknown := [dim for dim in dims if dim not in candidates]:
        raise ValueError(
            f"{unknown} cannot index the {n_labels} labels. Choose `label_dims` among {candidates}."
        )
    return [dim for dim in candidates if dim in dims]


def _find_label_dims(posterior: xr.Dataset, name: str, moves: np.ndarray) -> list[Hashable]:
    """Pick the dimensions along which a variable switches with the labels.

    Length alone proves nothing: two regression coefficients look like two mixture means. But
    relabelling gathers the draws of the means, and scatters those of the coefficients.
    """
    if (moves == np.arange(moves.shape[-1])).all():
        return []
    candidates = _candidate_dims(posterior, name, moves.shape[-1])
    thinned = slice(None, None, -(-moves.shape[1] // MAX_EVIDENCE_DRAWS))
    switching: set[Hashable] = set()
    fixed: set[Hashable] = set()
    for variable in _sampled_variables(posterior.isel(draw=thinned)).values():
        own = [dim for dim in candidates if dim in variable.dims]
        if not own:
            continue
        variances = {
            dims: float(_permute(variable, dims, moves[:, thinned]).var(SAMPLE_DIMS).sum())
            for size in range(len(own) + 1)
            for dims in combinations(own, size)
        }
        for dim in own:
            moved = min(value for dims, value in variances.items() if dim in dims)
            kept = min(value for dims, value in variances.items() if dim not in dims)
            if kept > DECISIVE_RATIO * moved:
                switching.add(dim)
            elif moved > DECISIVE_RATIO * kept:
                fixed.add(dim)

    if doubtful := [dim for dim in candidates if (dim in switching) == (dim in fixed)]:
        warnings.warn(
            f"The draws do not show whether the dimensions {doubtful} are indexed by the labels "
            f"of {name!r}, so they were left as they are. Pass `label_dims` with all that are, "
            "or `label_dims=()` if none is.",
            stacklevel=3,
        )
    return [dim for dim in candidates if dim in switching - fixed]
