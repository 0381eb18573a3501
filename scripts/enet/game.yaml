description: Three ENet peers on bad Wi-Fi (build peer.c as ./peer)
hosts: [a, b, c]
default_link: { rtt: 40ms }
access:
  - { host: "*", preset: bad-wifi }
vars: { input_delay: 0, freeze_at: 99 }
programs:
  - { host: [a, c], run: ./peer 10 $LAGLAB_INPUT_DELAY 99 a b c }
  - { host: b, run: ./peer 10 $LAGLAB_INPUT_DELAY $LAGLAB_FREEZE_AT a b c }
duration: 12s
