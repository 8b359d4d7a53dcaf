"""Turn a model's log-density graph into the arrays that the kernels sweep over.

`terms` derives the graphs, `interpret` runs them on abstract values (`tables`, `forms`), `collect`
sorts the result into `pieces`, and `layout` and `spins` arrange those for the kernels.
"""
