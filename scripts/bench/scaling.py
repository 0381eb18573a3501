"""How the simulator's time for one message grows with the game."""

import csv
import json
import shutil

from .common import LAGLAB, SCRATCH
from .simulators import on_one_core

MODES = ["p2p", "angel", "adaptive", "server", "server-location", "server-adaptive"]
SECONDS = 4
# The small game is repeated until it has about a quarter as many messages as the large one.
REPEATS = {20: 25, 200: 1}


def microseconds_a_message(mode, players):
    """The whole run's CPU time, with the joining and the report, over the messages that its players were sent."""
    game = {"modes": mode, "probe_interval": "1s"} if mode == "angel" else {"modes": mode}
    has_server = mode.startswith("server")
    scenario = {
        "generate": {"layout": "plane" if has_server else "internet", "players": players},
        "game": game | ({"server": "server"} if has_server else {}),
        "duration": f"{SECONDS}s",
        "repeat": REPEATS[players],
    }
    file, out = SCRATCH / "scaling.yaml", SCRATCH / "scaling"
    file.write_text(json.dumps(scenario))
    shutil.rmtree(out, ignore_errors=True)

    _, seconds = on_one_core(LAGLAB, "run", file, "--backend", "sim", "--out", out)
    return seconds * 1e6 / sum(int(row["sent"]) for row in csv.DictReader((out / "pairs.csv").open()))


def measure(_tool):
    return {
        f"`{mode}`, {players} players (µs a message)": microseconds_a_message(mode, players)
        for mode in MODES
        for players in REPEATS
    }
