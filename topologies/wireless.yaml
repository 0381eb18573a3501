description: "The ANGEL paper's wireless experiment: one weak link in a triangle"
# The paper does not give its links. These losses are calibrated to its 40% and 5%.
hosts: [a, b, c]
links:
  - { between: [a, b], rtt: 6ms, loss: 40% }
  - { between: [a, c], rtt: 6ms, loss: 2.5% }
  - { between: [b, c], rtt: 6ms, loss: 2.5% }
game:
  modes: [p2p, angel]
  probe_interval: [100ms, 200ms, 400ms]
  profile: wireless
  master: a
duration: 20s
measure_from: 5s # so that loss is that of the converged paths
repeat: 5
