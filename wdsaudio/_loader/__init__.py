"""`Loader`, a thin front over the plan and the runtime."""
