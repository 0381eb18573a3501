description: One TCP flow across two bottlenecks, against one on each of them (needs iperf3)
hosts: [long, first, second, long_end, first_end, second_end]
routers: [r1, r2, r3]
links:
  - { between: [r1, r2], delay: 10ms, rate: 20Mbit, queue: 1bdp }
  - { between: [r2, r3], delay: 10ms, rate: 20Mbit, queue: 1bdp }
  - { between: [[long, first], r1] }
  - { between: [[first_end, second], r2] }
  - { between: [[long_end, second_end], r3] }
tcp: { cc: cubic }
programs:
  - host: [long_end, first_end, second_end]
    run: iperf3 --server
    background: true
    ready: { tcp: 5201 }
  - host: [long, first, second]
    run: iperf3 --client "${LAGLAB_HOST}_end" --time 8 --format m
    metrics: [{ match: '(?<mbit>[\d.]+) Mbits/sec +receiver' }]
duration: 12s
