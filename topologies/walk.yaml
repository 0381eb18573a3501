description: A player walks behind a wall and comes back, on one 802.11b channel
hosts: [a, b, c]
radio:
  positions: { a: [0, 0], b: [30, 12], c: [16, 18] }
  walls: # a stair core of three concrete walls
    - { from: [18, -8], to: [18, 5], loss: 12dB }
    - { from: [20, -8], to: [20, 5], loss: 12dB }
    - { from: [22, -8], to: [22, 5], loss: 12dB }
  waypoints:
    b:
      - { at: 2s, to: [30, 12] }
      - { at: 8s, to: [30, 3] }
      - { at: 20s, to: [30, 3] }
      - { at: 26s, to: [30, 12] }
game:
  modes: [p2p, angel, adaptive]
  probe_interval: 200ms
  profile: wireless
duration: 28s
repeat: 3
