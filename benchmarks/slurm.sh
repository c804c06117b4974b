#!/usr/bin/env bash
# Runs a job through a real one-node SLURM, by --cluster and as an array of shards, and compares the files with a local run's.
# Needs root, and Debian's slurmctld, slurmd, slurm-client and munge. Everything runs in namespaces that have only loopback.
set -euo pipefail
if [ -z "${INSIDE:-}" ]; then
  INSIDE=1 exec unshare --net --pid --fork --mount-proc --kill-child bash "$0"
fi
toolbox=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # with 127.0.0.1 alone, SLURM finds no address to listen on
mkdir state spool
mungekey --create --keyfile "$work/munge.key"
munged --force --key-file "$work/munge.key" --socket "$work/munge.socket" --pid-file "$work/munge.pid" \
  --log-file "$work/munge.log" --seed-file "$work/munge.seed"
export SLURM_CONF=$work/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
AuthInfo=socket=$work/munge.socket
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
SlurmctldLogFile=$work/slurmctld.log
SlurmdLogFile=$work/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=short Nodes=ALL Default=YES State=UP
CONF
slurmctld
slurmd
until sinfo -h -o %T 2>/dev/null | grep -q idle; do
  [ "$SECONDS" -lt 30 ] || { tail ./*.log; exit 1; }
  sleep 1
done

cat > cluster.json <<'JSON'
{"type": "slurm", "jobs": 2, "cores": 1, "memory": "3GB", "walltime": "00:05:00",
 "scheduler_options": {"host": "127.0.0.1"}, "worker_extra_args": ["--host", "127.0.0.1"]}
JSON
run=(python "$toolbox/delineate.py" "$toolbox/sample_jobs/permutation_test.json" "$toolbox/sample_jobs/dense_network.json")
"${run[@]}" --output local --quiet
"${run[@]}" --output dask --cluster cluster.json
sbatch --wait --array=1-3 --wrap "$(printf '%q ' "${run[@]}") --output shards --shard \$SLURM_ARRAY_TASK_ID/3"
for way in dask shards; do
  diff -r -x '.*' -x '*timestamps*' -x '*job_config*' -x '*job_resolved*' local "$way"
  echo "$way: the same files as a local run"
done
[ -z "$(squeue -h -t pending,running)" ] && echo "no batch job is left"
