description: ping and iperf3, unmodified, over the bare network and over each mode (needs iputils-ping and iperf3)
hosts: [a, b, c]
links:
  - { between: [a, b], rtt: 200ms, rate: 20Mbit }
  - { between: [a, c], rtt: 40ms, rate: 20Mbit }
  - { between: [b, c], rtt: 40ms, rate: 20Mbit }
overlay:
  modes: [p2p, angel, adaptive]
programs:
  - { host: b, run: iperf3 --server, background: true, ready: { tcp: 5201 } }
  - host: a
    run: ping -n -c 100 -i 0.05 b
    metrics: [{ match: 'time=(?<rtt_ms>[\d.]+) ms' }]
  - host: a
    at: 6s
    run: iperf3 --client b --time 4 --bitrate 5M --format m
    metrics: [{ match: '(?<mbit>[\d.]+) Mbits/sec +receiver' }]
duration: 15s
measure_from: 2s # so that the figures are those of the converged paths
