"""How long a network takes to start and stop."""

import statistics
import subprocess
import time

from .common import QUIET
from .emulators import laglab_command, rattan_command


def seconds_for(command, runs):
    times = []
    for _ in range(runs):
        start = time.monotonic()
        subprocess.run(command, check=True, **QUIET)
        times.append(time.monotonic() - start)
        time.sleep(0.2 + times[-1] / 2)  # the kernel clears namespaces away afterwards, for every tool
    return statistics.median(times)


def mininet_command(hosts):
    # `inited` keeps Mininet from raising the machine's limits.
    script = f"""
from mininet.net import Mininet; from mininet.nodelib import LinuxBridge; from mininet.topo import SingleSwitchTopo
Mininet.inited = True
net = Mininet(topo=SingleSwitchTopo({hosts}), switch=LinuxBridge, controller=None); net.start(); net.hosts[0].cmd('true'); net.stop()"""
    return ["/usr/bin/python3", "-c", script]


def measure(tool):
    command = {"laglab": laglab_command, "rattan": rattan_command}.get(tool)
    sizes = {"laglab": [2, 250, 1000], "rattan": [2], "mininet": [2, 250]}.get(tool, [])
    make = (lambda hosts: command(hosts, False, "true", "true")) if command else mininet_command
    return {f"Start and stop, {hosts:,} hosts (s)": seconds_for(make(hosts), 9 if hosts == 2 else 1) for hosts in sizes}
