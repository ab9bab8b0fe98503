# Sourced by the submission scripts.
#   run_until_finished STORE COMMAND [OPTIONS]
# SLURM sends SIGUSR1 ahead of the time limit, ptmpi checkpoints and exits with 75, and the job
# goes back into the queue to resume. COMMAND may itself be `resume`.

# Prints the value for srun --mpi, or nothing where the site's default is the right one.
choose_srun_plugin() {
    "$PTMPI_PYTHON" -c '
from ptmpi.parallel.launcher import choose_srun_plugin
from ptmpi.parallel.mpi import library_name
print(choose_srun_plugin(library_name()) or "")'
}

run_until_finished() {
    if [ $# -lt 2 ]; then
        echo "usage: sbatch SCRIPT STORE COMMAND [OPTIONS], for example: run.zarr lorenz" >&2
        exit 2
    fi
    local store=$1 cpus=${SLURM_CPUS_PER_TASK:-1} status=0
    local arguments=("$2" --threads "$cpus" --checkpoint-every "${PTMPI_CHECKPOINT_EVERY:-180}")
    # Only a requeued job resumes unasked: a store that was there before holds some other run.
    if [ "$2" = resume ]; then
        arguments+=("${@:3}" "$store")
    elif [ "${SLURM_RESTART_COUNT:-0}" -gt 0 ] && [ -e "$store" ]; then
        arguments=(resume "${arguments[@]:1}" "$store")
    else
        arguments+=("${@:3}" --out "$store")
    fi

    local plugin=${PTMPI_SRUN_MPI:-$(choose_srun_plugin)}
    # --wait ends the step if a rank dies. --kill-on-bad-exit would hide status 75 behind its kill.
    srun ${plugin:+"--mpi=$plugin"} --cpus-per-task="$cpus" --wait=20 \
        "$PTMPI_PYTHON" -m ptmpi "${arguments[@]}" || status=$?

    # 138: the signal came before Python could catch it.
    if [ "$status" -eq 75 ] || [ "$status" -eq 138 ]; then
        scontrol requeue "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"
    fi
    exit "$status"
}
