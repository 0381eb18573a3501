description: A link in use goes dark in mid-game
hosts: [a, b, c]
default_link: { rtt: 40ms }
events:
  - { at: 4s, between: [a, b], loss: 100% }
game:
  modes: [p2p, angel, adaptive]
  probe_interval: 100ms
duration: 10s
repeat: 3
