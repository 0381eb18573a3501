description: The sample game beside a download on one home line, with drop-tail against fq-codel
hosts: [console, laptop, friend, other, store]
default_link: { rtt: 30ms }
links:
  - { between: [console, laptop], rtt: 1ms }
bottlenecks:
  - { name: down, from: [friend, other, store], to: [console, laptop], rate: 20Mbit, queue: 250ms }
  - { name: up, from: [console, laptop], to: [friend, other, store], rate: 2Mbit, queue: 250ms }
game: { players: [console, friend, other], modes: [p2p] }
traffic:
  - { from: store, to: laptop, tcp: cubic, at: 3s, for: 12s }
variants:
  drop-tail: {}
  fq-codel: { bottlenecks.down.aqm: fq-codel, bottlenecks.up.aqm: fq-codel }
duration: 18s
