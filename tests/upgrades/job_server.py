"""Runs the jobs of the user's program in a worker process, and forks a new worker whenever one is killed.

That way the imports are paid for once. Jobs come pickled on stdin, and each gets one pickled reply on stdout: what
it returned, the name of the exception that it raised, or "killed".
"""

import contextlib
import gc
import os
import pickle
import signal
import sys
import traceback

import psycopg_pool  # noqa: F401 (or each new worker would import it)
from support.processes import start
from user_program import Program

SECONDS_FOR_A_JOB = 120


def reply(replies, outcome):
    files = [module.__file__ for name, module in sys.modules.copy().items() if name.split(".")[0] == "guardednodes"]
    replies.write(pickle.dumps((outcome, files)))
    replies.flush()


def run(setting, job, args, kwargs):
    try:
        with contextlib.closing(Program(**setting)) as program:
            return getattr(program, job)(*args, **kwargs)
    except Exception as error:
        traceback.print_exception(error, limit=-3, chain=False)  # pytest shows it if the test fails
        return type(error).__name__


def work(jobs, replies):
    while jobs.peek(1):
        signal.alarm(SECONDS_FOR_A_JOB)  # ends a worker that hangs
        reply(replies, run(*pickle.load(jobs)))
        signal.alarm(0)


def serve():
    jobs, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that a stray print can't corrupt a reply
    gc.freeze()  # a collection in a worker would copy every page
    while True:
        worker = start(work, jobs, replies)
        worker.join()
        if worker.exitcode == 0:
            return
        reply(replies, "killed" if worker.exitcode == -signal.SIGKILL else f"exit code {worker.exitcode}")


if __name__ == "__main__":
    serve()
