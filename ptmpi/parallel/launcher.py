"""What the launcher, if any, says about this process. Needs neither MPI nor NumPy."""

import os
from typing import NamedTuple


class _Variables(NamedTuple):
    """The environment variables of a launcher. `marker` is set whenever it started the process."""

    launcher: str
    marker: str
    rank: str
    size: str = ""
    local_size: str = ""


_PMI = "a PMI launcher (MPICH's or Intel's mpiexec, or srun --mpi=pmi2)"
# SLURM comes late, because the other launchers inherit its variables inside an allocation.
# SLURM_NTASKS is no evidence: a batch script sets it for a plain single process too.
_LAUNCHERS = (
    _Variables(
        "Open MPI's mpiexec", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"
    ),
    _Variables(_PMI, "PMI_SIZE", "PMI_RANK", "PMI_SIZE"),
    _Variables("mpiexec -pmi-port", "PMI_PORT", "PMI_ID", local_size="MPI_LOCALNRANKS"),
    _Variables("Cray PALS", "PALS_RANKID", "PALS_RANKID", local_size="PALS_LOCAL_SIZE"),
    _Variables("Cray's aprun", "ALPS_APP_PE", "ALPS_APP_PE"),
    _Variables("srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    _Variables("a PMIx launcher", "PMIX_RANK", "PMIX_RANK"),
    _Variables(_PMI, "PMI_RANK", "PMI_RANK"),
)


class Launch(NamedTuple):
    launcher: str
    rank: int
    size: int | None  # None where the launcher does not say
    local_size: int = 1  # processes on this host, at least

    @property
    def has_several_processes(self) -> bool:
        """Whether the variables prove that this process is not alone."""
        return self.rank > 0 or max(self.size or 1, self.local_size) > 1


def detect_launch() -> Launch | None:
    environment = os.environ
    for variables in _LAUNCHERS:
        if variables.marker in environment:
            return Launch(
                variables.launcher,
                int(environment.get(variables.rank, 0)),
                int(environment[variables.size]) if variables.size else None,
                int(environment.get(variables.local_size, 1)),
            )
    return None


def choose_srun_plugin(library: str | None) -> str | None:
    """The value of `srun --mpi` for an MPI library, or None to keep the site's default."""
    name = (library or "").lower()
    if "SLURM_MPI_TYPE" in os.environ or "cray" in name:
        return None
    if "open mpi" in name:
        return "pmix"
    if "intel" in name:
        # Intel MPI uses the protocol of the library that this variable names.
        pmi_library = os.path.basename(os.environ.get("I_MPI_PMI_LIBRARY", ""))
        return next((plugin for plugin in ("pmi2", "pmix") if plugin in pmi_library), None)
    return "pmi2"
