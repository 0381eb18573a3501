description: Latency under load on a home line, with drop-tail against fq-codel
hosts: [laptop, server]
default_link: { rtt: 20ms }
access:
  - { host: laptop, direction: down, rate: 50Mbit, queue: 200ms }
  - { host: laptop, direction: up, rate: 10Mbit, queue: 200ms }
traffic:
  - { from: server, to: laptop, tcp: cubic, connections: 4, at: 2s }
  - { from: laptop, to: server, tcp: cubic, connections: 4, at: 2s }
  # A call, both ways.
  - { from: [laptop, server], to: [laptop, server], udp: 64kbit, size: 160B, port: 5004 }
variants:
  drop-tail: {}
  fq-codel: { access.0.aqm: fq-codel, access.1.aqm: fq-codel }
expect:
  server>laptop:udp/5004.delay_p95_ms: { better: lower }
  laptop>server:udp/5004.delay_p95_ms: { better: lower }
  server>laptop:tcp/47701.mbit: { better: higher }
duration: 15s
measure_from: 5s
