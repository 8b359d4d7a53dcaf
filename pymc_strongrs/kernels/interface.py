"""What a move may ask of any kernel.

Each function takes a pointer to a chain, and is compiled to its namesake in that chain's kernel.
In a vectorised kernel a gain and a decision are vectors, with a lane for each replica.
"""

from collections.abc import Callable
from typing import Any

from numba.extending import overload

from pymc_strongrs.kernels import alphabets, flips, ising
from pymc_strongrs.kernels.labels import arrays, swaps

_KERNELS = {alphabets.Chain: alphabets, ising.Group: flips, arrays.LabelGroup: swaps}


def _in_each_kernel(name: str) -> Callable:
    def function(ref: Any, *arguments: Any) -> Any:
        raise TypeError(f"{name} is for compiled code only.")

    @overload(function, jit_options={"forceinline": True, "_nrt": False})
    def choose(ref, *arguments):  # type: ignore[no-untyped-def]  # must match the lambda's
        own = getattr(_KERNELS[ref.dtype.instance_class], name)
        return lambda ref, *arguments: own(ref, *arguments)

    return function


accepts = _in_each_kernel("accepts")
below = _in_each_kernel("below")
is_heated = _in_each_kernel("is_heated")
settle_pair = _in_each_kernel("settle_pair")
settle_swap = _in_each_kernel("settle_swap")
swap_is_due = _in_each_kernel("swap_is_due")
sweep = _in_each_kernel("sweep")
try_pair = _in_each_kernel("try_pair")
try_swap = _in_each_kernel("try_swap")
value_at = _in_each_kernel("value_at")
