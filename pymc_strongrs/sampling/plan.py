"""The settings of one call to `sample_replicas`."""

from dataclasses import dataclass

from pymc_strongrs.core.resources import require_memory


@dataclass(frozen=True)
class Plan:
    """Checked arguments of `sample_replicas`. None leaves a choice to the sampler."""

    replicas: int
    controls: int
    draws: int
    tune: int | None
    max_tune: int
    sweeps: int | None
    cores: int
    tempering: bool | int | None
    progressbar: bool

    @property
    def chains(self) -> int:
        """Replicas and controls together."""
        return self.replicas + self.controls

    def require_trace(self, bytes_per_chain: float) -> None:
        """Refuse a trace that would not fit in memory."""
        remedy = "Store fewer draws, with more sweeps= between them."
        require_memory(self.chains * bytes_per_chain, "The trace", remedy)
