"""When the exact inverse and the ODE solver stop, on every back end. Both tolerances are relative, and for float32."""

# A root is found once the residual is this small; the Newton step from there is still taken.
RESIDUAL_TOLERANCE = 1e-5
# Where rounding keeps the residual above that, it is found once the bracket is this narrow.
STEP_TOLERANCE = 3e-7
MAX_STEPS = 100

# The ODE runs for one unit of time. Rejected steps count towards the limit.
FIRST_ODE_STEP = 0.25
MOST_ODE_STEPS = 1_000
