description: Two TCP flows through one bottleneck (needs iperf3)
hosts: [a, b, x, y]
default_link: { rtt: 20ms }
bottlenecks:
  - { name: core, between: [[a, b], [x, y]], rate: 20Mbit, queue: 50 }
programs:
  - { host: [x, y], run: iperf3 --server, background: true, ready: { tcp: 5201 } }
  - host: [a, b]
    run: >-
      if [ "$LAGLAB_HOST" = a ]; then peer=x; else peer=y; fi;
      iperf3 --client $peer --time 4 --format m > "$LAGLAB_OUT/iperf3.txt" &&
      awk -v name="mbit_from_$LAGLAB_HOST" '/receiver/ { print "{\"" name "\": " $7 "}" }'
      "$LAGLAB_OUT/iperf3.txt" >> "$LAGLAB_METRICS"
expect:
  mbit_from_a: { min: 2 }
  mbit_from_b: { min: 2 }
