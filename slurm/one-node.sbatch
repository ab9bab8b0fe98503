#!/usr/bin/env bash
# A run on one node, which requeues itself until it has finished.
#   sbatch slurm/one-node.sbatch lorenz.zarr lorenz --steps 1e7
#
# Site settings: add your --partition and --account, and load your MPI below.
#SBATCH --nodes=1
#SBATCH --ntasks=31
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
run_until_finished "$@"
