description: Time to settle and overhead, from 3 to 50 players on a synthetic Internet
generate: { layout: internet, players: 16, size: 150ms }
game:
  modes: [angel, adaptive]
  probe_interval: 1s
sweep:
  generate.players: [3, 5, 10, 20, 35, 50]
duration: 30s # a path counts as settled after two quiet probe windows
repeat: 3
