"""The flow interface and the parts that models share. `families/` holds the models, and `registry` lists them."""
