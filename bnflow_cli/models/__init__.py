"""The flows, one family to a file. `registry` lists them."""
