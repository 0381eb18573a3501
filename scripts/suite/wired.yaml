description: "Nightly: a slow link, with a little jitter"
hosts: [a, b, c]
default_link: { rtt: 40ms, jitter: 1ms }
links:
  - { between: [a, b], rtt: 220ms, jitter: 1ms }
game: { modes: [p2p, angel, adaptive], probe_interval: 100ms, master: a }
duration: 30s
measure_from: 3s
repeat: 12
