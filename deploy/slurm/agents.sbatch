#!/usr/bin/env bash
# Starts an agent on each node of the allocation. They exit when no sweep needs them.
#   sbatch --nodes 3 --cpus-per-task 16 --gres gpu:1 agents.sbatch --server HOST:PORT --token-file FILE
# The arguments go to `agent run`. RIDGELINE_AGENT names that program if it is not on PATH.
#SBATCH --job-name=ridgeline
#SBATCH --ntasks-per-node=1
set -euo pipefail

# Runs once on each node.
start_agent() {
  # Where no GPU is granted Slurm leaves these unset, which would mean all of them.
  if [[ -z ${SLURM_STEP_GPUS:-} ]]; then
    export CUDA_VISIBLE_DEVICES='' ROCR_VISIBLE_DEVICES='' GGML_VK_VISIBLE_DEVICES=''
  fi
  export CUDA_DEVICE_ORDER=PCI_BUS_ID # As Slurm numbers them.
  # A cluster with no task plugin binds nothing, and grants only a count.
  local bind=()
  if (($(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc) > SLURM_CPUS_ON_NODE)); then
    bind=(taskset --cpu-list "0-$((SLURM_CPUS_ON_NODE - 1))")
  fi
  # The name also chooses the state folder, so nodes may share a home.
  exec "${bind[@]}" "${RIDGELINE_AGENT:-agent}" run --name "$SLURMD_NODENAME" \
    --label "slurm_job=$SLURM_JOB_ID" --exit-when-idle "$@"
}

# Some releases of srun do not inherit the batch's count of CPUs. One agent's end spares the others.
exec srun --ntasks-per-node=1 ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} \
  --kill-on-bad-exit=0 --wait=0 --label \
  bash -c "$(declare -f start_agent); start_agent \"\$@\"" bash "$@"
