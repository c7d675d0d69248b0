"""Uses CPU time and memory in Python functions, before a fork and in its child."""
import os
import time

KEPT = []


def crunch(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(step(i) for i in range(2000))


def step(number):
    return len(str(number))


def keep_buffers():
    KEPT.extend(bytearray(1 << 20) for _ in range(20))


def in_child():
    crunch(0.3)
    os._exit(0)


def drive():
    keep_buffers()
    crunch(0.5)
    if not os.fork():
        in_child()
    os.wait()


drive()
