description: Five players on a European backbone, where a link turns lossy and its routers do not notice
hosts: [a, b, c, d, e]
topology:
  file: shipped:europe.gml
  attach: { a: Dublin, b: Madrid, c: Rome, d: Warsaw, e: Stockholm }
access:
  - { host: "*", preset: fibre }
events:
  - { at: 3s, between: [Amsterdam, Berlin], loss: 30% }
game:
  modes: [p2p, angel, adaptive]
  profile: wireless
  probe_interval: 200ms
duration: 20s
measure_from: 10s
