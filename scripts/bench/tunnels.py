"""An encrypted tunnel between two namespaces on a bare veth pair."""

import json
import os
import statistics
import subprocess
import time

from .common import FAR, GAUGE, LAGLAB, NEAR, QUIET, RECEIVER, SCRATCH, SENDER, join_by_veth, on, pid_of, wait_for


def nebula_commands():
    """With its quicker cipher, the largest MTU that fits, and buffers as large as laglab's."""
    folder = SCRATCH / f"nebula{time.monotonic_ns()}"
    folder.mkdir()
    subprocess.run(["nebula-cert", "ca", "-name", "benchmark"], cwd=folder, check=True)
    for own, other in [(1, 2), (2, 1)]:
        subprocess.run(["nebula-cert", "sign", "-name", f"n{own}", "-ip", f"10.99.0.{own}/24"], cwd=folder, check=True)
        everything = [{"port": "any", "proto": "any", "host": "any"}]
        config = {
            "pki": {"ca": f"{folder}/ca.crt", "cert": f"{folder}/n{own}.crt", "key": f"{folder}/n{own}.key"},
            "static_host_map": {f"10.99.0.{other}": [f"10.9.0.{other}:4242"]},
            "listen": {"host": "0.0.0.0", "port": 4242, "read_buffer": 8 << 20, "write_buffer": 8 << 20},
            "cipher": "aes",
            "tun": {"mtu": 1440, "tx_queue": 4096},
            "firewall": {"inbound": everything, "outbound": everything},
        }
        (folder / f"n{own}.yaml").write_text(json.dumps(config))
    return [["nebula", "-config", folder / f"n{own}.yaml"] for own in (1, 2)]


def round_trip_us(sender, address):
    """The median. ping's own lines have only three digits, which is enough below a millisecond."""
    said = subprocess.check_output(on(sender, "ping", "-n", "-c", 400, "-i", 0.01, address), text=True)
    return statistics.median(float(line.split("time=")[1].split()[0]) for line in said.splitlines() if "time=" in line) * 1e3


def measure(tool):
    started = join_by_veth()
    sender, receiver = pid_of(SENDER), pid_of(RECEIVER)
    ours = ["env", f"LAGLAB_KEY={os.urandom(16).hex()}", LAGLAB, "tunnel"]
    commands = nebula_commands() if tool == "nebula" else [ours, [*ours, "--join", NEAR]]
    started += [subprocess.Popen(on(end, *command), **QUIET) for end, command in zip((sender, receiver), commands)]
    wait_for(lambda: subprocess.run(on(sender, "ping", "-c", 1, "-W", 0.1, "10.99.0.2"), **QUIET).returncode == 0, tool)

    added = round_trip_us(sender, "10.99.0.2") - round_trip_us(sender, FAR)
    listener = subprocess.Popen(on(receiver, GAUGE, "drain", "0.0.0.0:9001"), stdout=subprocess.PIPE)
    time.sleep(0.15)
    subprocess.run(on(sender, GAUGE, "pour", "10.99.0.2:9001", 4), check=True, **QUIET)
    mbit = json.loads(listener.communicate(timeout=120)[0])["tcp_mbit"]

    for process in started:
        process.kill()
        process.wait()
    return {"Round trip that a tunnel adds (µs)": added, "TCP through a tunnel (Gbit/s)": mbit / 1e3}
