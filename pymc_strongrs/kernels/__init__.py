"""Compiled loops on arrays, and the arrays that a factor graph is laid out as."""
