"""The Ising prior."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param


class SpinRV(SymbolicRandomVariable):
    """The random variable behind `Spin`."""

    name = "spin"
    extended_signature = "[rng],[size],()->[rng],()"
    _print_name = ("Spin", "\\operatorname{Spin}")

    @classmethod
    def rv_op(cls, field: Any, *, rng: Any = None, size: Any = None) -> TensorVariable:
        """Build the graph that draws spins."""
        field = pt.as_tensor(field)
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(field, ndims_params=cls.ndims_params)
        next_rng, up = pt.random.bernoulli(
            pt.sigmoid(2 * field), size=size, rng=rng, return_next_rng=True
        )
        return cls(inputs=[rng, size, field], outputs=[next_rng, 2 * up - 1])(rng, size, field)


class Spin(Discrete):
    r"""Spins of -1 and +1 in an external field: the prior (2.11) of Barbier and Panchenko.

    .. math:: P(s) = e^{h s} / (2 \cosh h)

    `pm.sample` gives these variables to `SpinMetropolis`, and starts each chain at its own draw
    from the prior. The dtype is int64, because ``s @ s`` would wrap around in a narrower one.

    Parameters
    ----------
    field : tensor_like of float, default 0
        The field h. The mean spin is tanh(h).

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     s = Spin("s", field=0.3, shape=5)
    >>> round(float(np.exp(pm.logp(s, 1).eval())[0]), 3)
    0.646
    """

    rv_type = SpinRV
    rv_op = SpinRV.rv_op

    @classmethod
    def dist(cls, field: Any = 0.0, **kwargs: Any) -> TensorVariable:
        """Return an unnamed spin variable."""
        return super().dist([pt.as_tensor(field).astype("floatX")], **kwargs)

    def support_point(rv: Any, size: Any, field: Any) -> TensorVariable:
        """Start at a draw: chains that share a start would fake a large overlap."""
        return rv

    def logp(value: Any, field: Any) -> TensorVariable:
        """Return the log-probability, which is -inf away from -1 and +1."""
        return pt.switch(pt.eq(abs(value), 1), -pt.softplus(-2 * field * value), -np.inf)
