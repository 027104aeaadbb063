# Sourced by the scripts beside it.
TOOLS=$(dirname "${BASH_SOURCE[0]}")

# The Python that has pimae: $PYTHON, an active environment, or the one `make setup` made.
if [ -z "${PYTHON:-}" ]; then
    PYTHON=python
    if ! command -v pimae >/dev/null && [ -x "$TOOLS/../.venv/bin/python" ]; then
        PYTHON=$TOOLS/../.venv/bin/python
    fi
fi

# torchrun PROCESSES SCRIPT ARGS...
torchrun() {
    exec "$PYTHON" -m torch.distributed.run \
        --nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}" \
        --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}" \
        --nproc-per-node="$1" "$TOOLS/$2" "${@:3}" --launcher pytorch
}

# slurm PARTITION JOB_NAME SCRIPT ARGS...
slurm() {
    exec srun -p "$1" --job-name="$2" --gres="gpu:${GPUS_PER_NODE:-8}" --ntasks="${GPUS:-8}" \
        --ntasks-per-node="${GPUS_PER_NODE:-8}" --cpus-per-task="${CPUS_PER_TASK:-5}" \
        --kill-on-bad-exit=1 ${SRUN_ARGS:-} "$PYTHON" -u "$TOOLS/$3" "${@:4}" --launcher slurm
}
