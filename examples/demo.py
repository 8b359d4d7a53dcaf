"""From a model to multioverlaps and Franz-de Sanctis residuals, on planted and on real data."""

import networkx as nx
from rich.console import Console
from rich.table import Table

import pymc_strongrs as srs

console = Console(highlight=False)


def show_statistics(idata):
    """Print the multioverlaps and the Franz-de Sanctis terms of the strongest channel."""
    table = Table("Replicas", "Multioverlap", "Thermal variance")
    for order, row in srs.multioverlaps(idata).to_dataframe().iterrows():
        table.add_row(
            str(order),
            f"{row['mean']:+.4f} ± {row['mcse']:.4f}",
            f"{row['thermal_var']:.5f} ± {row['thermal_var_mcse']:.5f}",
        )
    console.print(table)
    table = Table("Franz-de Sanctis", "Left side", "Right side", "Residual")
    for name, row in srs.fds(idata).sel(channel=1).to_dataframe().iterrows():
        table.add_row(
            name,
            f"{row['lhs']:+.4f} ± {row['lhs_mcse']:.4f}",
            f"{row['rhs']:+.4f} ± {row['rhs_mcse']:.4f}",
            f"{row['residual']:+.5f} ± {row['mcse']:.5f}",
        )
    console.print(table)


console.rule("A planted spiked Wigner model with side observations: 1,000 spins, snr 2")
model = srs.perturb(srs.models.spiked_wigner(n=1000, snr=2.0, random_seed=1), random_seed=2)
idata = srs.sample_replicas(model, random_seed=3)
show_statistics(idata)
srs.plot_multioverlaps(idata).savefig("multioverlaps.png")
print("Saved multioverlaps.png\n")

# The friendships and the club's split were recorded by Zachary (1977); networkx ships them.
console.rule("Zachary's karate club, as observed, with the two groups' names aligned")
graph = nx.karate_club_graph()
model = srs.models.communities(graph, contrast=0.8)
idata = srs.align(srs.sample_replicas(model, random_seed=4))
show_statistics(idata)
side = idata.posterior["sigma"].mean(["chain", "draw"]).values > 0
agree = sum(side == [club == "Officer" for _, club in graph.nodes(data="club")])
print(
    f"{max(agree, len(graph) - agree)} of {len(graph)} members are placed in the club they joined."
)
