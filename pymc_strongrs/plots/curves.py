"""Estimates with error bars along one dimension: the layout that the study plots share."""

from collections.abc import Callable, Mapping
from typing import Any

import arviz_plots.visuals as draw
import numpy as np
import xarray as xr
from arviz_base import rcParams
from arviz_plots import PlotCollection

ERRORS = 2  # the half-width of a bar or a band, in standard errors
PANEL_INCHES = (4.2, 3.4)
VISUALS = (
    *("points", "errors", "line", "fit", "reference", "prediction", "branches"),
    *("title", "xlabel", "ylabel", "legend"),
)


def with_layout(panels: int, backend: str | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """Add a backend and a figure that fits the panels to the options of a `PlotCollection`."""
    wrap, backend = options.get("col_wrap", 4), backend or rcParams["plot.backend"]
    columns = min(panels, wrap)
    size = np.multiply(PANEL_INCHES, (max(columns, 1.5), -(-panels // columns)))
    figure = {"figsize": tuple(size)} | (
        {"layout": "constrained"} if backend == "matplotlib" else {}
    )
    figure |= options.get("figure_kwargs", {})
    return {**options, "backend": backend, "col_wrap": wrap, "figure_kwargs": figure}


class Curves:
    """A figure with one curve for each ``hue``, and one panel for each remaining label.

    Parameters
    ----------
    values : DataArray
    along : str
        The dimension that each curve runs along.
    hue : str
        The dimension shown by colour, if ``values`` has it.
    backend, visuals, plot_collection, **pc_kwargs
        As in arviz-plots.
    """

    def __init__(
        self,
        values: xr.DataArray,
        along: str,
        hue: str,
        backend: str | None,
        visuals: Mapping[str, Any] | None,
        plot_collection: PlotCollection | None = None,
        **pc_kwargs: Any,
    ) -> None:
        if unknown := set(visuals or {}) - set(VISUALS):
            raise ValueError(f"Unknown visuals {sorted(unknown)}. Choose among {list(VISUALS)}.")
        self.values, self.along, self.hue, self._visuals = values, along, hue, visuals or {}
        self.panels = [dim for dim in values.dims if dim not in (along, hue)]
        if plot_collection is None:
            count = int(np.prod([values.sizes[dim] for dim in self.panels]))
            plot_collection = PlotCollection.wrap(
                values.to_dataset(name="value"),
                cols=self.panels or ["__variable__"],
                aes={"color": [hue]} if hue in values.dims else {},
                **with_layout(count, backend, pc_kwargs),
            )
        self.plots = plot_collection

    def _map(self, visual: Callable, name: str, data: xr.DataArray, **style: Any) -> None:
        """Draw an element in every panel, unless ``visuals`` drops it."""
        if (custom := self._visuals.get(name, {})) is False:
            return
        style |= {} if custom is True else custom
        if self.hue not in data.dims:
            style.setdefault("color", "C0" if name in ("points", "errors", "line") else "B1")
        absent = {dim: self.values[dim].values for dim in self.panels if dim not in data.dims}
        self.plots.map(
            visual,
            name,
            data=data.expand_dims(absent).to_dataset(name="value"),
            ignore_aes=set() if self.hue in data.dims else {"color"},
            **style,
        )

    def _points(self, x: xr.DataArray | None, **ys: xr.DataArray) -> xr.DataArray:
        """Stack coordinates along ``plot_axis``, as the visuals of arviz-plots expect."""
        axes = xr.Dataset({"x": next(iter(ys.values()))[self.along] if x is None else x, **ys})
        return axes.astype(float).to_dataarray("plot_axis")

    def estimates(self, errors: xr.DataArray, x: xr.DataArray | None = None) -> None:
        """Draw the values as points with error bars."""
        low, high = self.values - ERRORS * errors, self.values + ERRORS * errors
        self._map(draw.ci_line_y, "errors", self._points(x, y_bottom=low, y_top=high))
        self._map(draw.scatter_xy, "points", self._points(x, y=self.values))

    def band(self, errors: xr.DataArray) -> None:
        """Draw the values as a line in a band of errors, cut off at zero."""
        low, high = ((self.values + sign * ERRORS * errors).clip(0) for sign in (-1, 1))
        limits = self._points(None, y_bottom=low, y_top=high).rename(plot_axis="kwarg")
        self._map(draw.fill_between_y, "errors", limits, alpha=0.25)
        self.line("line", self.values.clip(0))

    def line(self, name: str, y: xr.DataArray, **style: Any) -> None:
        """Draw a line; one that does not vary with the hue has a neutral colour."""
        self._map(draw.line_xy, name, self._points(None, y=y), **style)

    def overlay(self, name: str, y: xr.DataArray, **style: Any) -> None:
        """Draw a prediction, which may have its own points along the curve and lack some panels."""
        shared = [dim for dim in y.dims if dim != self.along and dim in self.values.dims]
        if extra := set(y.dims) - {self.along, "branch", *shared}:
            raise ValueError(
                f"The prediction varies with {sorted(map(str, extra))}, and the plot does not. "
                "Select one value of each with `prediction.sel(...)`."
            )
        y = y.reindex({dim: self.values[dim].values for dim in shared}).reset_coords(drop=True)
        if self.along not in y.dims or y.isnull().all():
            raise ValueError(
                f"The prediction must vary with {self.along!r} and cover some of the plotted "
                f"values of {shared}. Give the function of `theory` those of the study."
            )
        if "branch" in y.dims:
            y = _end_to_end(y, self.along)
        self.line(name, y, **style)

    def log_scale(self, x: bool = True, y: bool = False) -> None:
        """Make axes logarithmic, and mark the x axis at the values that were measured."""
        options = {"ignore_aes": {"color"}, "store_artist": False}
        ticks = self.values[self.along].values
        if y:
            self.plots.map(draw.set_yscale, scale="log", **options)
        if x:
            self.plots.map(draw.set_xscale, scale="log", **options)
        self.plots.map(draw.set_xticks, values=ticks, labels=list(map(str, ticks)), **options)
        if x and self.plots.backend == "matplotlib":
            self.plots.map(lambda _, target: target.set_xticks([], minor=True), **options)

    def finish(self, xlabel: str, ylabel: str, notes: xr.DataArray | None = None) -> PlotCollection:
        """Label the axes and the panels, with a second line of ``notes``, and add the legend."""
        panels = self.values.count([dim for dim in self.values.dims if dim not in self.panels])

        def title(panel: xr.DataArray, target: Any, **style: Any) -> Any:
            place = {dim: panel[dim].item() for dim in self.panels}
            labels = (x if isinstance(x, str) else f"{dim} = {x:g}" for dim, x in place.items())
            note = "" if notes is None else f"\n{notes.sel(place).item()}"
            return draw.labelled_title(panel, target, text=", ".join(labels) + note, **style)

        self._map(title, "title", panels)
        self._map(draw.labelled_x, "xlabel", panels, text=xlabel)
        self._map(draw.labelled_y, "ylabel", panels, text=ylabel)
        if (
            self.hue in self.values.dims
            and (legend := self._visuals.get("legend", {})) is not False
        ):
            self.plots.add_legend(self.hue, **({} if legend is True else legend))
        return self.plots


def _end_to_end(branches: xr.DataArray, along: str) -> xr.DataArray:
    """Join the branches into one line that a gap separates."""
    gap = np.nan * branches.isel({"branch": 0, along: [0]}, drop=True)
    first, second = (branches.isel(branch=index, drop=True) for index in range(2))
    return xr.concat([first, gap, second], along)
