description: "The ANGEL paper's wired experiment: one slow link in a triangle"
hosts: [a, b, c]
links:
  - { between: [a, b], rtt: 200ms }
  - { between: [a, c], rtt: 40ms }
  - { between: [b, c], rtt: 40ms }
game:
  modes: [p2p, angel]
  probe_interval: [100ms, 200ms, 500ms]
  profile: wired
  master: a # as in the paper, the node that starts the game
duration: 10s
repeat: 3
