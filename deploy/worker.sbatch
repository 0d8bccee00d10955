#!/bin/sh
# One worker for as long as the job lasts. docs/clusters.md says how to use it.
#   sbatch --gpus=1 --cpus-per-task=8 --time=8:00:00 --array=1-4 deploy/worker.sbatch HOST:PORT
#SBATCH --job-name=sweeplaw
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --requeue
# Five minutes before the time limit: a program has 110 s to save, and the rest is for the upload.
#SBATCH --signal=B:TERM@300

exec sweeplaw worker --address "${1:?give HOST:PORT of the cluster}" \
  --cpus "$SLURM_CPUS_ON_NODE" --node-name "$SLURMD_NODENAME" --grace-seconds 110
