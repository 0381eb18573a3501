description: A phone loses its Wi-Fi in mid-download, with TCP against MPTCP (needs iperf3, mptcpize and ip)
hosts: [phone, server]
default_link: { rtt: 20ms }
access:
  - { host: phone, interface: wifi, preset: good-wifi, rate: 30Mbit }
  - { host: phone, interface: lte, preset: lte }
nats:
  - { name: home, hosts: phone.wifi }
  - { name: carrier, hosts: phone.lte, type: symmetric }
events:
  - { at: 4s, down: phone.wifi }
variants:
  tcp: { vars.wrapper: env }
  mptcp: { vars.wrapper: mptcpize run }
programs:
  - host: server
    run: |
      echo 1 >/proc/sys/net/mptcp/enabled
      $LAGLAB_WRAPPER iperf3 --server
    background: true
    ready: { tcp: 5201 }
  - host: phone
    run: |
      echo 1 >/proc/sys/net/mptcp/enabled
      lte=$(getent hosts phone.lte.private | cut -d' ' -f1)
      ip mptcp endpoint add $lte dev lte subflow
      $LAGLAB_WRAPPER iperf3 -4 --client server --reverse --time 60
    background: true
expect:
  server>phone:tcp/5201.mbit: { better: higher }
  server>phone:tcp/5201.longest_gap_ms: { better: lower }
duration: 10s
