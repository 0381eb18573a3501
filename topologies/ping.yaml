description: ping over a jittery, lossy link (needs iputils-ping)
hosts: [a, b]
links:
  - { between: [a, b], rtt: 40ms, jitter: 2ms, loss: 1% }
programs:
  - host: a
    run: ping -n -c 100 -i 0.02 b
    metrics:
      - match: 'time=(?<rtt_ms>[\d.]+) ms'
      - match: '(?<ping_loss_pct>[\d.]+)% packet loss'
expect:
  rtt_ms: { max: 45 }
