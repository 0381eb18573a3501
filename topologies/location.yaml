description: "The location paper's set-up: players at random, the server in the middle, degrees 1 to 4"
# The paper gives no map and no limit. Ours: 100 ms across, one way, and a limit of 100 ms.
generate: { layout: plane, players: 20, size: 100ms }
game:
  modes: [server, server-location]
  server: server
  workload: counter-strike
  degree: [1, 4]
duration: 8s
measure_from: 3s
repeat: 3
