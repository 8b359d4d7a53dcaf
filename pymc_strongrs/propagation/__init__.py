"""Belief propagation on a factor graph, with one file for each shape of factor."""
