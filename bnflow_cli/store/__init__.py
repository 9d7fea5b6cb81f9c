"""Run folders on disk, and their formats."""
