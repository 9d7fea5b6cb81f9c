"""What-if questions. Each kind of query is one file, with functions of a `mechanisms.Mechanisms`."""
