"""Timing and reporting shared by the benchmarks."""

import time

import pymc as pm

import pymc_strongrs as srs


def seconds(function, repeats=3):
    """Return the shortest of a few runs."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


def sample_quietly(model, **options):
    defaults = {"chains": 1, "cores": 1, "random_seed": 1, "compute_convergence_checks": False}
    return pm.sample(model=model, quiet=True, **defaults | options)


def seconds_per_draw(model, step, draws, repeats=2):
    """Time whole iterations of pm.sample, with its own overhead but without set-up."""
    runs = (sample_quietly(model, step=step, draws=draws, tune=0) for _ in range(repeats))
    return min(run.posterior.attrs["sampling_time"] for run in runs) / draws


def ns_per_flip(model, n, replicas, sweeps):
    """Return ns per flip in sample_replicas after the warm-up, storing one sweep in 20."""
    options = {"tune": 100, "sweeps": 20, "controls": 0, "cores": 1, "progressbar": False}
    draws = sweeps // 20
    runs = (srs.sample_replicas(model, None, replicas, draws, **options) for _ in range(3))
    return (
        min(run.posterior.attrs["drawing_time"] for run in runs) / (replicas * n * 20 * draws) * 1e9
    )


def report(title, header, rows):
    """Print a Markdown table, as it goes into the docs."""

    def cell(value):
        if isinstance(value, str):
            return value
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(cell, row))} |", flush=True)
