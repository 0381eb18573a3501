description: Two TCP flows through one bottleneck (needs iperf3)
hosts: [a, b, x, y]
default_link: { rtt: 20ms }
bottlenecks:
  - { name: core, between: [[a, b], [x, y]], rate: 20Mbit, queue: 50 }
programs:
  - { host: [x, y], run: iperf3 --server, background: true, ready: { tcp: 5201 } }
  - host: a
    run: iperf3 --client x --time 4 --format m
    metrics: [{ match: '(?<mbit_from_a>[\d.]+) Mbits/sec +receiver' }]
  - host: b
    run: iperf3 --client y --time 4 --format m
    metrics: [{ match: '(?<mbit_from_b>[\d.]+) Mbits/sec +receiver' }]
expect:
  mbit_from_a: { min: 2 }
  mbit_from_b: { min: 2 }
