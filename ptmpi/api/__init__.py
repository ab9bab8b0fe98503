"""A Python function for each command.

Those that sample take the command line's shared options as keywords (`out`, `seed`, `steps`,
`burn_in`, ...) and `progress=False` to be silent. Under a launcher every rank calls them, and
every rank gets the `Run`. With `comm`, an mpi4py communicator, only its ranks take part.
"""
