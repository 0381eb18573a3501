description: All six modes side by side, for eight players on a synthetic Internet with some loss
generate: { layout: internet, players: 9, size: 150ms }
default_link: { loss: 1% }
game:
  modes: [p2p, angel, adaptive, server, server-location, server-adaptive]
  server: central # it plays in no mode
  probe_interval: 200ms
duration: 12s
measure_from: 4s
repeat: 3
