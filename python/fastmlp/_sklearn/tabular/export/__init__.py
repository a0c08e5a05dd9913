"""A tabular model as a graph, from its raw columns to its answers."""
