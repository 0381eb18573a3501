description: "The ANGEL paper's wireless experiment on one contended 802.11b channel"
# The paper does not give its places. The distance from a to b is calibrated to its loss of 40%.
hosts: [a, b, c]
radio:
  positions: { a: [0, 0], b: [216, 0], c: [108, 0] }
game:
  modes: [p2p, angel]
  probe_interval: [100ms, 200ms, 400ms]
  profile: wireless
  master: a
duration: 20s
measure_from: 5s
repeat: 5
