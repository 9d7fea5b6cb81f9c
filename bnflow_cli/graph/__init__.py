"""Graphs: the spec and its formulas, algorithms on a graph, and the forms in which one is read and written."""
