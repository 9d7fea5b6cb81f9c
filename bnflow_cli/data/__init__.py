"""From a table to the rows that a model sees: reading, splitting, the kinds of column, and batches."""
