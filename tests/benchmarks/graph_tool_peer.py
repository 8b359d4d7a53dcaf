"""Time graph-tool on a Potts model. It runs in graph-tool's own Python, on saved edges."""

import sys
import time

import graph_tool
import numpy as np
from graph_tool.dynamics import GenPottsBPState, PottsMetropolisState


def seconds(function):
    times = []
    for _ in range(3):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


if __name__ == "__main__":
    edges, (n, labels), coupling = np.load(sys.argv[1]), map(int, sys.argv[2:4]), float(sys.argv[4])
    graph_tool.openmp_set_num_threads(1)
    graph = graph_tool.Graph(n, directed=False)
    graph.add_edge_list(edges.T)
    chain = PottsMetropolisState(graph, coupling * np.eye(labels))
    flips = lambda: chain.iterate_async(20 * n), lambda: chain.iterate_sync(20)
    beliefs = GenPottsBPState(graph, -coupling * np.eye(labels), converge=False)
    iteration = seconds(lambda: beliefs.iterate(1, parallel=False, update_marginals=False))
    print(min(map(seconds, flips)) / (20 * n) * 1e9, iteration * 1e3)
