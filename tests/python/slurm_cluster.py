"""A one-node Slurm cluster that lives in a folder and listens only on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from supervision import wait_until

_CONFIGURATION = """
ClusterName=assay
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
KillWait=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=main Nodes=localhost Default=YES State=UP
"""

# The daemons listen on the address of their host's name, so each gets a host name of its own.
_AS_LOCALHOST = ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh"]


def can_start():
    programs = ["munged", "slurmctld", "slurmd", "sbatch", "unshare"]
    if not all(map(shutil.which, programs)) or os.geteuid() != 0:
        return False
    return subprocess.run([*_AS_LOCALHOST, "true"], capture_output=True).returncode == 0


@contextlib.contextmanager
def running(folder):
    """Yields the variables that point Slurm's commands at the cluster."""
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = {"controller_port": first.getsockname()[1], "node_port": second.getsockname()[1]}
    (folder / "slurm.conf").write_text(_CONFIGURATION.format(folder=folder, **ports))
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    variables = {"SLURM_CONF": str(folder / "slurm.conf")}

    with contextlib.ExitStack() as stack:

        def start(*command):
            log = stack.enter_context(open(folder / "daemons.log", "a"))
            daemon = stack.enter_context(
                subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log)
            )
            stack.callback(daemon.terminate)

        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        start(
            "munged",
            "--foreground",
            "--force",
            *(f"--{flag}={folder}/munge.{end}" for flag, end in files.items()),
        )
        wait_until((folder / "munge.socket").exists, "munge is up")
        start(*_AS_LOCALHOST, "slurmctld", "-D")
        start(*_AS_LOCALHOST, "slurmd", "-D")
        wait_until(lambda: ask(variables, "sinfo", "--noheader", "--format=%T") == ["idle"], "the node is up")
        assert _listening_addresses(ports.values()) == {"127.0.0.1"}
        yield variables
        ask(variables, "scancel", "--partition=main")


def _listening_addresses(ports):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    listening = [[int(part, 16) for part in row[1].split(":")] for row in rows if row[3] == "0A"]
    return {socket.inet_ntoa(host.to_bytes(4, sys.byteorder)) for host, port in listening if port in ports}


def ask(variables, *command):
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True).stdout.split()
