"""Learning the graph. A graph here is a boolean matrix [child, parent] over the columns in name order."""
