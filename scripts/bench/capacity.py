"""The largest trials on real sockets that stay valid."""

import csv
import json
import shutil
import subprocess

from .common import LAGLAB, QUIET, SCRATCH

SECONDS = 5


def is_valid(scenario):
    """Whether any of the three attempts that a trial gets is valid."""
    file, out = SCRATCH / "capacity.yaml", SCRATCH / "capacity"
    file.write_text(json.dumps(scenario | {"default_link": {"rtt": "40ms"}, "repeat": 1}))
    shutil.rmtree(out, ignore_errors=True)

    subprocess.run([LAGLAB, "run", file, "--out", out], **QUIET)
    return any(row["valid"] == "true" for row in csv.DictReader((out / "trials.csv").open()))


def game(mode):
    return lambda players: {"hosts": players, "game": {"modes": mode, "tick": "50ms"}, "duration": f"{SECONDS}s"}


def pinging(hosts):
    return {"hosts": hosts, "programs": [{"host": "*", "run": f"ping -q -c {SECONDS} h1"}], "duration": "60s"}


def largest(scenario_of, sizes):
    valid = 0
    for size in sizes:
        if not is_valid(scenario_of(size)):
            break
        valid = size
    return valid


def measure(_tool):
    return {
        "Most players at 20 Hz, `p2p`": largest(game("p2p"), range(48, 250, 8)),
        "Most players at 20 Hz, `adaptive`": largest(game("adaptive"), range(24, 250, 8)),
        "Most hosts at one ping a second": largest(pinging, [250, 500, 1000]),
    }
