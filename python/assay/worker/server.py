"""The fork server. It has one thread and touches no device, so that its children can use both."""

import os
import select
import signal
import socket

from assay.worker.channel import Channel


def serve(channel: Channel) -> Channel:
    """Forks for each three standard streams that arrive on standard input. Returns only in a child."""
    requests = socket.socket(fileno=os.dup(0))
    child_exited, wake = socket.socketpair()
    wake.setblocking(False)
    signal.set_wakeup_fd(wake.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    with requests, child_exited, wake:
        while True:
            readable, _, _ = select.select([requests, child_exited], [], [])
            if child_exited in readable:
                child_exited.recv(4096)
                _report_exits(channel)
            if requests in readable and _fork(requests, channel):
                break
    channel.close()
    return Channel()


def _fork(requests: socket.socket, channel: Channel) -> bool:
    """True in the child."""
    _, streams, _, _ = socket.recv_fds(requests, 1, 3)
    if not streams:
        os._exit(0)
    pid = os.fork()
    if pid == 0:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for standard, stream in enumerate(streams):
            os.dup2(stream, standard)
    else:
        os.setpgid(pid, pid)  # the child gets its job only after the event below
        channel.send("forked", pid=pid)
    for stream in streams:
        os.close(stream)
    return pid == 0


def _report_exits(channel: Channel) -> None:
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return
        if pid == 0:
            return
        code = os.waitstatus_to_exitcode(status)
        channel.send("exited", pid=pid, code=max(code, 0), signal=max(-code, 0))
