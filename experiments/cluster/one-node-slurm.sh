#!/bin/bash
# A throwaway one-node Slurm on loopback, for trying `treated submit` without a cluster.
# Needs root and Debian's slurm-wlm and munge. All of its files stay in FOLDER.
#
#   eval "$(experiments/cluster/one-node-slurm.sh start /tmp/slurm)"    # exports SLURM_CONF
#   experiments/cluster/one-node-slurm.sh stop /tmp/slurm
#
# `srun --partition=urgent --exclusive true` pre-empts running jobs: those in `main` at once, and
# those in `graceful` after a grace time.
set -euo pipefail

fail() { echo "$*" >&2; exit 2; }

[[ $# == 2 && $1 =~ ^(start|stop)$ ]] || fail "usage: $0 start|stop FOLDER"
folder=$(realpath -m "$2")
[[ $folder =~ ^[[:alnum:]/._-]+$ ]] || fail "slurm.conf cannot quote this folder's name: $folder"
port=${SLURM_TEST_PORT:-16817}
node=$(hostname -s)
export SLURM_CONF=$folder/slurm.conf PATH=$PATH:/usr/sbin

# Prints the daemon's process id. An old id may have gone to another process, so check its arguments.
running() {
    local pid
    pid=$(cat "$folder/$1.pid" 2>/dev/null) &&
        grep -qaF "$folder/" "/proc/$pid/cmdline" 2>/dev/null && echo "$pid"
}

# Retries a command for up to a minute.
until_true() {
    for _ in $(seq 300); do "$@" && return; sleep 0.2; done
    return 1
}
node_is_idle() { [[ $(sinfo --noheader --format=%t 2>/dev/null) == idle ]]; }
queue_is_empty() { [[ -z $(squeue --noheader) ]]; }
has_stopped() { ! running "$1" >/dev/null; }

write_config() {
    cat >"$SLURM_CONF" <<CONF
ClusterName=treated
SlurmctldHost=$node(127.0.0.1)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$folder/munge.socket,cred_expire=10
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
JobCompType=jobcomp/filetxt
JobCompLoc=$folder/jobs.log
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
KillWait=10
ReturnToService=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=$node NodeAddr=127.0.0.1 CPUs=${SLURM_TEST_CPUS:-8} RealMemory=16000
PartitionName=main Nodes=$node Default=YES PriorityTier=1
PartitionName=graceful Nodes=$node PriorityTier=1 GraceTime=60
PartitionName=urgent Nodes=$node PriorityTier=2
CONF
}

start() {
    [[ $EUID == 0 ]] || fail "Run this as root."
    command -v slurmctld slurmd munged >/dev/null || fail "Run: apt-get install slurm-wlm munge"
    has_stopped slurmctld || fail "Slurm is already running from $folder."
    mkdir -p "$folder/state" "$folder/spool"
    write_config
    (umask 077 && head -c 128 /dev/urandom >"$folder/munge.key")
    munged --key-file="$folder/munge.key" --socket="$folder/munge.socket" \
        --pid-file="$folder/munged.pid" --log-file="$folder/munged.log" \
        --seed-file="$folder/munge.seed"
    if ! { slurmctld -c -f "$SLURM_CONF" && slurmd -f "$SLURM_CONF" && until_true node_is_idle; }; then
        stop
        fail "Slurm did not start: see the logs in $folder."
    fi
    echo "export SLURM_CONF=$SLURM_CONF"
}

stop() {
    if ! has_stopped slurmctld; then
        scancel --user=root && until_true queue_is_empty || echo "Some jobs did not end." >&2
    fi
    for daemon in slurmd slurmctld munged; do
        if pid=$(running $daemon); then
            kill "$pid"
            until_true has_stopped $daemon || fail "$daemon ($pid) did not stop."
        fi
    done
}

"$1"
