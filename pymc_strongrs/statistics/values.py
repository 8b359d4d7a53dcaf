"""Read a signal's support from its draws, and check them against it."""

from collections.abc import Iterator, Sequence

import numpy as np

from pymc_strongrs.core.support import Support, takes_only

BLOCK_SIZE = 2**18  # Elements handled at once, so that temporaries stay in cache.


def blocks(length: int, width: int) -> Iterator[slice]:
    """Cut ``length`` rows of ``width`` elements each into slices of bounded size."""
    step = max(1, BLOCK_SIZE // width)
    return (slice(start, start + step) for start in range(0, length, step))


def resolve_support(
    draws: np.ndarray, truth: np.ndarray | None, stated: Sequence[float] | None
) -> Support:
    """Complete the stated support from the draws, and check draws and truth against it.

    Parameters
    ----------
    draws : ndarray of shape (chain, draw, ...)
    truth : ndarray or None
    stated : (low, high), (low, high, levels) or None
        Without bounds, the draws must be whole numbers.
    """
    pieces = [draws[:, block] for block in blocks(draws.shape[1], draws[:, 0].size)]
    if draws.dtype.kind == "f" and not all(np.isfinite(piece).all() for piece in pieces):
        raise ValueError(
            "The draws contain NaN or infinite values. Select the chains and draws that are "
            "complete, for example with `idata.isel(draw=slice(stop))`."
        )
    if truth is not None and not np.isfinite(truth).all():
        raise ValueError("The truth contains NaN or infinite values. Correct it or drop it.")

    if stated is None:
        support = _infer_support(pieces, truth)
    else:
        if len(stated) not in (2, 3) or not -np.inf < stated[0] < stated[1] < np.inf:
            raise ValueError(
                f"The signal must be bounded, but its support is {np.asarray(stated).tolist()}. "
                "Pass `support=(low, high)` with finite low < high."
            )
        low, high = float(stated[0]), float(stated[1])
        levels = stated[2] if len(stated) == 3 else _count_levels(pieces, truth, low, high)
        support = Support(low, high, int(levels))
        if not all(support.contains(piece) for piece in pieces):
            raise ValueError(
                f"Some draws lie off the support ({support}). Pass the right one as "
                "`support=(low, high)`."
            )
    if truth is not None and not support.contains(truth):
        raise ValueError(
            f"The truth lies off the signal's support ({support}). Give it in the signal's own "
            "values, or pass a wider `support=(low, high)`."
        )
    return support


def _infer_support(pieces: list[np.ndarray], truth: np.ndarray | None) -> Support:
    if not all(map(_is_whole, pieces)):
        raise ValueError(
            "The signal is continuous and the trace does not record its support. Multioverlaps "
            "need a bounded signal: pass `support=(low, high)`."
        )
    low = float(min(piece.min() for piece in pieces))
    high = float(max(piece.max() for piece in pieces))
    if low == high:
        # Frozen draws show one value only: take the usual alphabet that holds it.
        signed = low < 0 or (truth is not None and truth.min() < 0)
        low, high = min(low, -1.0 if signed else 0.0), max(high, 1.0)
    return Support(low, high, _count_levels(pieces, None, low, high))


def _count_levels(
    pieces: list[np.ndarray], truth: np.ndarray | None, low: float, high: float
) -> int:
    seen = pieces if truth is None else [*pieces, truth]
    if all(takes_only(piece, low, high) for piece in seen):
        return 2
    if low.is_integer() and high.is_integer() and all(map(_is_whole, seen)):
        return int(high - low) + 1
    return 0


def _is_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool((values == np.rint(values)).all())
