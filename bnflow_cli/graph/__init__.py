"""Graphs: the spec, its formulas, the faithful inverse and variant structures."""
