"""Turn a model's log-density into a `FactorGraph`.

`interpret` runs each term's graph on abstract values (`tables`, `forms`), `collect` sorts the
result into factors, and `check` compares those with the model. `lower` does all three.
"""
