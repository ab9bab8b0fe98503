#!/usr/bin/env bash
# A run for each seed of the array, into FOLDER/seed-N.zarr. Each requeues itself.
#   sbatch slurm/seeds.sbatch FOLDER lorenz --steps 1e7
#
# Site settings: add your --partition and --account, and load your MPI below.
#SBATCH --array=1-10
#SBATCH --nodes=1
#SBATCH --ntasks=4
#SBATCH --time=04:00:00
#SBATCH --job-name=ptmpi
#SBATCH --output=ptmpi-%A_%a.out
#SBATCH --open-mode=append
#SBATCH --requeue
#SBATCH --signal=USR1@70
# module load openmpi
PTMPI_HOME=${PTMPI_HOME:-$SLURM_SUBMIT_DIR}  # the checkout
PTMPI_PYTHON=${PTMPI_PYTHON:-$PTMPI_HOME/.venv/bin/python}

source "$PTMPI_HOME/slurm/requeue.sh" || exit 2
[ "${2-}" = resume ] || set -- "$@" --seed "$SLURM_ARRAY_TASK_ID"
run_until_finished "$1/seed-$SLURM_ARRAY_TASK_ID.zarr" "${@:2}"
