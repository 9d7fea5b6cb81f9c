"""When the exact inverse and the ODE solver stop, on every back end. Both tolerances are relative, and for float32."""

# Done once the residual is this small; the Newton step from there is still taken.
RESIDUAL_TOLERANCE = 1e-5
# Or, where rounding keeps the residual above that, once the bracket is this narrow.
STEP_TOLERANCE = 3e-7
MAX_STEPS = 100

FIRST_ODE_STEP, MOST_ODE_STEPS = 0.25, 1_000
