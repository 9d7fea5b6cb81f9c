"""What-if questions. Each kind of query has a file of its own."""
