description: irtt's one-way delays from a host on bad Wi-Fi (needs irtt)
hosts: [laptop, server]
default_link: { rtt: 20ms }
access:
  - { host: laptop, preset: bad-wifi }
programs:
  - { host: server, run: irtt server -b :2112 -i 0, background: true, ready: { udp: 2112 } }
  - host: laptop
    run: >-
      irtt client -4 -i 20ms -d 4s --timeouts=500ms,500ms,500ms,1s --wait=500ms -Q -o - server:2112 > "$LAGLAB_OUT/irtt.json" &&
      awk '/^ *"send": [0-9]/ { print "{\"send_delay_ms\": " $2 / 1e6 "}" } /"ipdv"/ { getline; getline; getline }'
      "$LAGLAB_OUT/irtt.json" >> "$LAGLAB_METRICS"
duration: 15s
