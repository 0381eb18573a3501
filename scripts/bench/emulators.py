"""Two hosts with an emulator between them: how accurately, how fast and how cheaply it carries their packets."""

import contextlib
import json
import os
import pathlib
import signal
import subprocess
import time

from .common import FAR, GAUGE, LAGLAB, QUIET, RECEIVER, SCRATCH, SENDER, join_by_veth, on, pid_of, processes, wait_for

DELAY_MS = 10
# With 10 ms each way Linux's default 4 MB send buffer would cap TCP at 1.6 Gbit/s, whatever carried it.
TCP_BUFFERS = "4096 1048576 268435456"
# The machine's own, since laglab's hosts would otherwise run CUBIC where the other tools' do not.
CONGESTION_CONTROL = pathlib.Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip()
RATE_GBIT, QUEUE = 10, 20000
ROUTERS, FLOWS = 5, 1000
# Each has its name, its packets a second, for how many seconds, and how they are spaced.
LOADS = [
    ("idle", 200, 5, []),
    ("20,000/s", 20_000, 3, []),
    ("20,000/s in bursts of 4", 20_000, 3, ["--burst", 4]),
    ("20,000/s in bursts of 32", 20_000, 3, ["--burst", 32]),
    ("20,000/s, Poisson", 20_000, 3, ["--poisson"]),
    ("100,000/s", 100_000, 2, []),
]
LIMITED_TCP = f"TCP, limited to {RATE_GBIT} Gbit/s (Gbit/s)"


def routed_network():
    """A NAT, a row of routers and fq-codel, with the same delay in all as the plain link."""
    nodes = ["h1", *(f"r{number}" for number in range(1, ROUTERS + 1)), "h2"]
    links = [{"between": ends, "delay": f"{DELAY_MS / (ROUTERS - 1)}ms"} for ends in zip(nodes[1:], nodes[2:-1])]
    links[1] |= {"rate": f"{RATE_GBIT}Gbit", "queue": QUEUE, "aqm": "fq-codel"}
    edges = [{"between": nodes[:2]}, {"between": nodes[-2:]}]
    return {"routers": nodes[1:-1], "links": links + edges, "nats": [{"name": "home", "hosts": "h1"}]}


def laglab_command(hosts, limited, there, here, is_routed=False):
    link = {"delay": f"{DELAY_MS}ms"} | ({"rate": f"{RATE_GBIT}Gbit", "queue": QUEUE} if limited else {})
    network = routed_network() if is_routed else {"default_link": link}
    programs = [{"host": "h2", "run": f"exec {there}", "background": True}]
    (SCRATCH / "laglab.yaml").write_text(json.dumps({"hosts": hosts, "programs": programs} | network))
    return [LAGLAB, "shell", str(SCRATCH / "laglab.yaml"), "h1", "--", *here.split()]


def rattan_command(_hosts, limited, there, here):
    cells, links = "", ""
    for way, start, end in [("up", "left", "right"), ("down", "right", "left")]:
        cells += f'[cells.{way}]\ntype = "Delay"\ndelay = "{DELAY_MS}ms"\n'
        links += f'{way} = "{end}"\n' + (f'{start} = "{way}_rate"\n{way}_rate = "{way}"\n' if limited else f'{start} = "{way}"\n')
        if limited:
            cells += f'[cells.{way}_rate]\ntype = "Bw"\nqueue = "DropTail"\nbandwidth = "{RATE_GBIT}Gbps"\n'
            cells += f"[cells.{way}_rate.queue_config]\npacket_limit = {QUEUE}\n"
    commands = f"[commands]\nleft = {json.dumps(here.split())}\nright = {json.dumps(there.split())}\n"
    (SCRATCH / "rattan.toml").write_text(f'[env]\nmode = "Isolated"\n{cells}[links]\n{links}{commands}')
    return ["rattan", "run", "-c", str(SCRATCH / "rattan.toml")]


def start_wirefilter():
    hub = SCRATCH / f"hub{time.monotonic_ns()}"
    subprocess.Popen(["vde_switch", "--hub", "--daemon", "--tap", "near", "--sock", hub], **QUIET)
    wait_for((hub / "ctl").exists, "vde_switch")
    filtering = subprocess.Popen(["wirefilter", "-v", f"{hub}:tap://far", "-d", str(DELAY_MS)], **QUIET | {"stdin": subprocess.PIPE})
    for number, (tap, holder) in enumerate([("near", SENDER), ("far", RECEIVER)], 1):
        subprocess.Popen(["unshare", "-n", *holder.split()], **QUIET)
        pid = pid_of(holder)
        wait_for(lambda: subprocess.run(["ip", "link", "set", tap, "netns", str(pid)], **QUIET).returncode == 0, tap)
        subprocess.run(on(pid, "sh", "-c", f"ip addr add 10.9.0.{number}/24 dev {tap} && ip link set {tap} up"), check=True)
    return filtering


class Path:
    """Two hosts with one tool between them."""

    def __init__(self, tool, limited=False):
        before = set(processes())
        self.delay_ms = 0 if tool == "veth" else DELAY_MS
        self.flows = FLOWS if tool == "routed" else 1

        if tool == "veth":
            self.started = join_by_veth()
        elif tool == "wirefilter":
            self.started = [start_wirefilter()]
        elif tool == "rattan":
            self.started = [subprocess.Popen(rattan_command(2, limited, RECEIVER, SENDER), **QUIET)]
        else:
            self.started = [subprocess.Popen(laglab_command(2, limited, RECEIVER, SENDER, tool == "routed"), **QUIET)]
        self.sender, self.receiver = pid_of(SENDER), pid_of(RECEIVER)
        self.address = self.address_of_receiver(tool)
        self.own = set(processes()) - before

        for end in (self.sender, self.receiver):
            settings = [f"wmem={TCP_BUFFERS}", f"rmem={TCP_BUFFERS}", f"congestion_control={CONGESTION_CONTROL}"]
            subprocess.run(on(end, "sysctl", "-qw", *(f"net.ipv4.tcp_{it}" for it in settings)), check=True)
        self.udp(20, 200)  # so that no peer is charged for ARP

    def address_of_receiver(self, tool):
        if tool == "rattan":
            environment = pathlib.Path(f"/proc/{self.sender}/environ").read_text().split("\0")
            return next(it.split("=")[1] for it in environment if it.startswith("RATTAN_BASE="))
        return FAR if tool in ("veth", "wirefilter") else "10.77.0.2"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pid in self.own:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for process in self.started:
            process.wait()
        time.sleep(0.5)

    def cpu_seconds(self):
        threads = [stat for pid in self.own for stat in pathlib.Path(f"/proc/{pid}/task").glob("*/schedstat")]
        return sum(int(stat.read_text().split()[0]) for stat in threads) / 1e9

    def exchange(self, listen, speak):
        listener = subprocess.Popen(on(self.receiver, GAUGE, *listen), stdout=subprocess.PIPE)
        time.sleep(0.15)
        before = self.cpu_seconds()
        spoken = json.loads(subprocess.check_output(on(self.sender, GAUGE, *speak), timeout=120))
        return spoken | json.loads(listener.communicate(timeout=120)[0]) | {"cpu": self.cpu_seconds() - before}

    def udp(self, count, rate, spacing=()):
        listen = ["receive", "0.0.0.0:9000", "--count", count, "--expect", self.delay_ms, "--idle", 0.3]
        speak = ["send", f"{self.address}:9000", "--count", count, "--rate", rate, "--flows", self.flows, *spacing]
        return self.exchange(listen, speak)

    def tcp_gbit(self):
        return self.exchange(["drain", "0.0.0.0:9001"], ["pour", f"{self.address}:9001", 4])["tcp_mbit"] / 1e3

    def packet_rate(self):
        """The highest rate, to within 5%, that is carried for a second with under 0.1% lost and no backlog."""
        low, high, best = 20_000, 2_000_000, 0
        while high > low * 1.05:
            rate = int((low * high) ** 0.5)
            tries = (self.udp(rate, rate) for _ in range(2))
            held = next((it for it in tries if it["lost_pct"] < 0.1 and it["error_p50_us"] < 5000), None)
            low, high, best = (rate, high, max(best, held["offered_per_second"])) if held else (low, rate, best)
        return best


def measure(tool):
    figures = {}
    with Path(tool) as path:
        before = path.cpu_seconds()
        time.sleep(2)
        figures["CPU when idle (% of a core)"] = (path.cpu_seconds() - before) * 50

        for name, rate, seconds, spacing in LOADS:
            got = path.udp(rate * seconds, rate, spacing)
            assert tool not in ("laglab", "routed") or got["delay_min_ms"] >= DELAY_MS, f"a packet left early: {got}"
            figures[f"Delay error, {name}, p99 (µs)"] = got["error_p99_us"]
            if not spacing:
                figures[f"Delay error, {name}, median (µs)"] = got["error_p50_us"]
            if not spacing and rate >= 20_000:
                figures[f"CPU a packet at {name} (µs)"] = got["cpu"] * 1e6 / got["received"]
        figures["64-byte packets a second"] = path.packet_rate()

    if tool != "routed":
        with Path(tool) as path:
            figures["TCP, delay only (Gbit/s)"] = path.tcp_gbit()
    if tool not in ("wirefilter", "veth"):
        with Path(tool, limited=True) as path:
            figures[LIMITED_TCP] = path.tcp_gbit()
    return figures
