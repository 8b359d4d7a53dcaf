"""Timing and reporting shared by the benchmarks."""

import time

import pymc as pm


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


def report(title, header, rows):
    """Print a Markdown table, as it goes into the docs."""

    def cell(value):
        if isinstance(value, str):
            return value
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(cell, row))} |", flush=True)
