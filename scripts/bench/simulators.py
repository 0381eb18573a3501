"""The same networks and packets in `sim` and in ns-3, each on one core."""

import csv
import json
import pathlib
import resource
import shutil
import subprocess

from .common import LAGLAB, REPO, SCRATCH

PAYLOAD_BYTES = 1472
# A ring of routers, each with two hosts. Each host sends to one that lies nearly opposite, over this many links of the ring.
ROUTERS, HOSTS, HOPS = 12, 24, 5
BACKBONE_MBIT, BACKBONE_MS, HOST_MS = 100, 5, 1
STREAM_MBIT = 8
STATIONS = 20
# ns-3 gets fewer, or it would take minutes. Its rate does not depend on them.
SECONDS = {"laglab": 300, "ns-3": 20}
NS3_LIBRARIES = "core network internet point-to-point applications traffic-control mobility propagation wifi".split()


def backbone():
    router = lambda number: f"r{number % ROUTERS}"
    ring = {"delay": f"{BACKBONE_MS}ms", "rate": f"{BACKBONE_MBIT}Mbit", "queue": 100}
    access = ring | {"delay": f"{HOST_MS}ms"}
    return {
        "hosts": [f"h{host}" for host in range(HOSTS)],
        "routers": [router(number) for number in range(ROUTERS)],
        "links": [{"between": [router(number), router(number + 1)]} | ring for number in range(ROUTERS)]
        + [{"between": [f"h{host}", router(host)]} | access for host in range(HOSTS)],
        "traffic": [
            {"from": f"h{host}", "to": f"h{(host + HOPS) % HOSTS}", "udp": f"{STREAM_MBIT}Mbit", "size": f"{PAYLOAD_BYTES}B"}
            for host in range(HOSTS)
        ],
    }


def radios():
    """Each station offers a packet every millisecond, which is far more than the channel carries."""
    senders = [f"s{number}" for number in range(STATIONS)]
    return {
        "hosts": [*senders, "sink"],
        "radio": {"positions": {host: [place % 5, place // 5] for place, host in enumerate([*senders, "sink"])}},
        "traffic": [{"from": senders, "to": "sink", "udp": f"{PAYLOAD_BYTES * 8}kbit", "size": f"{PAYLOAD_BYTES}B"}],
    }


def on_one_core(*command):
    """Returns what it printed and its CPU time."""
    spent = lambda: sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    before = spent()
    printed = subprocess.run(["taskset", "-c", "0", *map(str, command)], check=True, capture_output=True, text=True).stdout
    return printed, spent() - before


def by_laglab(scenario):
    file, out = SCRATCH / "sim.yaml", SCRATCH / "sim"
    file.write_text(json.dumps(scenario | {"duration": f"{SECONDS['laglab']}s", "repeat": 1}))
    shutil.rmtree(out, ignore_errors=True)

    _, seconds = on_one_core(LAGLAB, "run", file, "--backend", "sim", "--out", out)
    return float(next(csv.DictReader((out / "trials.csv").open()))["packets_delivered"]) / seconds


def compiled(source):
    program = SCRATCH / "-".join(pathlib.Path(source).with_suffix("").parts)
    if not program.exists():
        libraries = [f"-lns3-{name}" for name in NS3_LIBRARIES]
        subprocess.run(["c++", "-std=c++17", "-O2", REPO / "scripts" / source, "-o", program, *libraries], check=True)
    return program


def backbone_by_ns3():
    settings = [SECONDS["ns-3"], ROUTERS, HOSTS, HOPS, BACKBONE_MBIT, BACKBONE_MS, HOST_MS, STREAM_MBIT, PAYLOAD_BYTES]
    delivered, seconds = on_one_core(compiled("bench/backbone.cc"), *settings)
    return int(delivered) / seconds


def radios_by_ns3():
    mbits, seconds = on_one_core(compiled("radio/ns3.cc"), SECONDS["ns-3"], 1, "heard", *[11] * STATIONS)
    return sum(map(float, mbits.split())) * 1e6 / (8 * 1500) * SECONDS["ns-3"] / seconds


def measure(tool):
    rates = [backbone_by_ns3(), radios_by_ns3()] if tool == "ns-3" else [by_laglab(backbone()), by_laglab(radios())]
    networks = ["a routed backbone", f"{STATIONS} contending radios"]
    return {f"Simulated packets a second, {network}": rate for network, rate in zip(networks, rates)}
