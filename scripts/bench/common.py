"""Where the programs are, and how to find and enter the namespaces that they hold."""

import contextlib
import os
import pathlib
import subprocess
import sys
import time

REPO = pathlib.Path(__file__).resolve().parents[2]
TARGET = pathlib.Path(os.environ.get("CARGO_TARGET_DIR", REPO / "target")) / "release"
LAGLAB, GAUGE = str(TARGET / "laglab"), str(TARGET / "examples/gauge")
SCRATCH = pathlib.Path("/run")
# Commands that hold each end's namespace open, and by which it is found.
SENDER, RECEIVER = "sleep 3601", "sleep 3602"
# The two ends' addresses, where the tool gives them none.
NEAR, FAR = "10.9.0.1", "10.9.0.2"
QUIET = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def processes():
    found = {}
    for entry in pathlib.Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            found[int(entry.name)] = (entry / "cmdline").read_bytes().replace(b"\0", b" ").decode().strip()
    return found


def wait_for(find, what):
    for _ in range(1000):
        if found := find():
            return found
        time.sleep(0.01)
    sys.exit(f"benchmark: gave up waiting for {what}")


def pid_of(command):
    return wait_for(lambda: next((pid for pid, line in processes().items() if line == command), None), command)


def on(pid, *command):
    return ["nsenter", "-t", str(pid), "-n", *map(str, command)]


def join_by_veth():
    """Two namespaces on a bare veth pair. Returns the processes that hold them, the sender's first."""
    holders = [subprocess.Popen(["unshare", "-n", *holder.split()], **QUIET) for holder in (SENDER, RECEIVER)]
    sender, receiver = pid_of(SENDER), pid_of(RECEIVER)
    subprocess.run(f"ip link add near netns {sender} type veth peer name far netns {receiver}".split(), check=True)

    for end, device, address in [(sender, "near", NEAR), (receiver, "far", FAR)]:
        subprocess.run(on(end, "sh", "-c", f"ip addr add {address}/24 dev {device} && ip link set {device} up"), check=True)
    return holders
