"""The losses, one to a file. `base.Objective` says what they share, and `training.tasks` which one serves."""
