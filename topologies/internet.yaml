description: Sixteen players on a synthetic Internet, where some detours pay
generate: { layout: internet, players: 16 }
game:
  modes: [p2p, angel, adaptive]
  probe_interval: 500ms
duration: 12s
measure_from: 6s
repeat: 3
