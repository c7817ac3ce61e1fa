"""Real processes, and real kills."""

import multiprocessing
import os
import signal
import socket
import time

FORK = multiprocessing.get_context("fork")


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def start(function, *args):
    process = FORK.Process(target=function, args=args, daemon=True)
    process.start()
    return process


def finish(process):
    process.join(120)
    process.kill()
    return process.exitcode


def run_until_killed(function, *args):
    assert finish(start(function, *args)) == -signal.SIGKILL


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
