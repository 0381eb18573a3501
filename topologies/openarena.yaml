description: OpenArena's own ping, with a slow link between client and server (needs openarena and openarena-server)
hosts: [server, player, friend]
links:
  - { between: [player, server], rtt: 200ms }
  - { between: [player, friend], rtt: 40ms }
  - { between: [friend, server], rtt: 40ms }
overlay:
  modes: [p2p, angel, adaptive]
programs:
  # The server's `status` lists each player's ping. It is told of no master server.
  - host: server
    run: >-
      (sleep 8; while sleep 0.5; do echo status; done) |
      HOME=$LAGLAB_TMP /usr/games/openarena-server +set dedicated 1 +set sv_master1 '""' +set sv_master2 '""'
      +set sv_pure 0 +set sv_fps 40 +map oa_dm1
    background: true
    ready: { udp: 27960 }
    metrics: [{ match: '^ *\d+ +\d+ +(?<game_ping_ms>\d+) ' }]
  - host: player
    run: >-
      HOME=$LAGLAB_TMP SDL_VIDEODRIVER=offscreen SDL_AUDIODRIVER=dummy /usr/games/openarena
      +set cl_renderer opengl1 +set r_norefresh 1 +set r_mode -1 +set r_customwidth 160 +set r_customheight 120
      +set s_initsound 0 +set cl_motd 0 +connect server
    background: true
duration: 20s
measure_from: 10s
