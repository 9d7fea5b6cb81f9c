"""Reports on stored runs: tables, figures and a page. Nothing here imports torch."""
