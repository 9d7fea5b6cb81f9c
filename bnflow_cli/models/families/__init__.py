"""The models, one family to a file. `models.registry` lists them."""
