"""The fused operations in numba. `launch` is the entry point for the residual stack.

A kernel takes a tile of LANES rows at a time. A slot is LANES numbers: one variable, for each row of the tile.
`work` is scratch space, addressed in slots. `t` holds the tables that describe the layout, and `w` one row of
weights. `grad_a` is the loss's gradient by `a`. All arrays of values are contiguous float32.

Indices are cast to unsigned in inner loops, which spares numba's check for a negative one.
"""
