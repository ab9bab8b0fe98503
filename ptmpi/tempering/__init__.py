"""The mathematics of tempering, as functions of arrays."""
