description: ping over a jittery, lossy link (needs iputils-ping)
hosts: [a, b]
links:
  - { between: [a, b], rtt: 40ms, jitter: 2ms, loss: 1% }
programs:
  - host: a
    run: >-
      ping -n -c 100 -i 0.02 b > "$LAGLAB_OUT/ping.txt" &&
      sed -n 's/.*time=\([0-9.]*\) ms.*/{"rtt_ms": \1}/p; s/.* \([0-9.]*\)% packet loss.*/{"ping_loss_pct": \1}/p'
      "$LAGLAB_OUT/ping.txt" >> "$LAGLAB_METRICS"
expect:
  rtt_ms: { max: 45 }
