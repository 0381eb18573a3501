description: Tonight's build against the last release, judged by the network alone
hosts: [server, a, b]
default_link: { rtt: 60ms, loss: 1% }
programs:
  - { host: server, run: $LAGLAB_BUILD/server, background: true, ready: { udp: 7777 } }
  - { host: [a, b], run: "$LAGLAB_BUILD/bot server:7777" }
variants:
  released: { vars.build: builds/released }
  tonight: { vars.build: builds/tonight }
repeat: { min: 3, max: 30 }
expect:
  a>server:udp/7777.mbit: { better: lower }
  a>server:udp/7777.lasted_s: { better: higher, matters: 1 }
  server>a:udp/7777.longest_gap_ms: { matters: 100 }
duration: 60s
