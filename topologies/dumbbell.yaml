description: Two CUBIC flows and a ping through one bottleneck, by its queue (needs iperf3 and ping)
hosts: [a, b, x, y]
routers: [r1, r2]
links:
  - { between: [[a, b], r1], delay: 1ms }
  - { between: [r1, r2], delay: 10ms, rate: 20Mbit, queue: 200 }
  - { between: [r2, [x, y]], delay: 1ms }
tcp: { cc: cubic }
programs:
  - { host: [x, y], run: iperf3 --server, background: true, ready: { tcp: 5201 } }
  - host: a
    run: iperf3 --client x --time 6 --format m
    metrics: [{ match: '(?<mbit>[\d.]+) Mbits/sec +receiver' }]
  - host: b
    run: iperf3 --client y --time 6 --format m
    metrics: [{ match: '(?<mbit>[\d.]+) Mbits/sec +receiver' }]
  - host: a
    run: ping -n -c 110 -i 0.05 x
    metrics: [{ match: 'time=(?<rtt_ms>[\d.]+) ms' }]
sweep:
  links.r1-r2.aqm: [drop-tail, fq-codel, pie]
