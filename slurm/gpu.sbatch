#!/usr/bin/env bash
# A run on GPUs, one for each rank, which requeues itself until it has finished.
#   sbatch slurm/gpu.sbatch glass.zarr ising --lattice 16x16x16 --glass pm --steps 1e7
#
# The environment needs the extra [cuda].
# Site settings: add your --partition and --account, and load your MPI below.
#SBATCH --ntasks=1
#SBATCH --gpus-per-task=1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --job-name=ptmpi
#SBATCH --output=ptmpi-%j.out
#SBATCH --open-mode=append
#SBATCH --requeue
#SBATCH --signal=USR1@70
# module load openmpi
PTMPI_HOME=${PTMPI_HOME:-$SLURM_SUBMIT_DIR}  # the checkout
PTMPI_PYTHON=${PTMPI_PYTHON:-$PTMPI_HOME/.venv/bin/python}

source "$PTMPI_HOME/slurm/requeue.sh" || exit 2
run_until_finished "$@" --device cuda
