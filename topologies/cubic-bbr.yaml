description: CUBIC against BBR through one bottleneck, as its buffer grows
hosts: [a, b, x, y]
default_link: { rtt: 20ms }
bottlenecks:
  - { name: core, between: [[a, b], [x, y]], rate: 20Mbit }
traffic:
  - { from: a, to: x, tcp: cubic }
  - { from: b, to: y, tcp: bbr }
sweep:
  bottlenecks.core.queue: [0.5bdp, 1bdp, 2bdp, 4bdp, 16bdp]
duration: 30s
measure_from: 5s
