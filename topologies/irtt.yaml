description: irtt's one-way delays from a host on bad Wi-Fi (needs irtt)
hosts: [laptop, server]
default_link: { rtt: 20ms }
access:
  - { host: laptop, preset: bad-wifi }
programs:
  - { host: server, run: irtt server -b :2112 -i 0, background: true, ready: { udp: 2112 } }
  - host: laptop
    run: irtt client -4 -i 20ms -d 4s --timeouts=500ms,500ms,500ms,1s --wait=500ms server:2112
    metrics: [{ match: ' sd=(?<send_delay_ms>\S+)' }]
duration: 15s
