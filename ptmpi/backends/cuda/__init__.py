"""NVIDIA GPUs: the steps of `kernels`, compiled by numba-cuda-mlir with a thread for each lane."""
