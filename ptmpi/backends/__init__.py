"""Where replicas are stored and their steps run."""

from ptmpi.backends.cpu import CPU, Backend


def create_backend(device: str, rank: int = 0) -> Backend:
    """The back end of `--device`. Ranks on one host take its GPUs in turn."""
    if device == "cpu":
        return CPU
    from ptmpi.backends.cuda.backend import CudaBackend
    from ptmpi.backends.cuda.driver import open_gpu

    return CudaBackend(open_gpu(rank))
