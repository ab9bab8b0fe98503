"""Communication between ranks. Only `mpi` imports mpi4py."""
