description: The sample game on one Wi-Fi channel, as three neighbours' streams fill it
hosts: [a, b, c, n1, n2, n3, tv]
radio:
  standard: 11g
  positions: { a: [0, 0], b: [8, 2], c: [3, 9], n1: [14, 10], n2: [18, 4], n3: [22, 12], tv: [18, 9] }
game: { players: [a, b, c], modes: [p2p] }
traffic:
  - { from: [n1, n2, n3], to: tv, udp: 1Mbit }
sweep:
  traffic.0.udp: [1Mbit, 4Mbit, 8Mbit, 12Mbit]
duration: 5s
