description: "Nightly: a weak link"
hosts: [a, b, c]
default_link: { rtt: 6ms, loss: 2.5% }
links:
  - { between: [a, b], rtt: 6ms, loss: 40% }
game: { modes: [p2p, angel, adaptive], probe_interval: 100ms, master: a, profile: wireless }
expect: # how soon a lossy link shows itself is a matter of luck
  convergence_ms: { matters: 600 }
  switch_ms: { matters: 1800 }
duration: 60s
measure_from: 8s
repeat: 24
