description: Which pairs of NATs can a UDP hole punch cross, and how fast? (needs python3)
hosts: [a, b, server]
default_link: { rtt: 40ms }
nats:
  - { name: of-a, hosts: a }
  - { name: of-b, hosts: b }
sweep:
  nats.of-a.type: [full-cone, restricted, port-restricted, symmetric, sequential]
  nats.of-b.type: [full-cone, restricted, port-restricted, symmetric, sequential]
# Put your own rendezvous server and game in their place.
programs:
  - host: server
    background: true
    ready: { udp: 3478 }
    run: |
      python3 -c '
      import socket
      udp = socket.socket(type=socket.SOCK_DGRAM)
      udp.bind(("", 3478))
      peers = [udp.recvfrom(99)[1] for _ in range(2)]
      for peer, other in zip(peers, reversed(peers)):
          udp.sendto(("%s %d" % other).encode(), peer)'
  - host: [a, b]
    run: |
      python3 -c '
      import json, select, socket, time
      udp = socket.socket(type=socket.SOCK_DGRAM)
      udp.sendto(b"hello", ("server", 3478))
      address, port = udp.recv(99).split()
      peer, began, took = (address, int(port)), time.monotonic(), None
      while time.monotonic() < began + 0.3:
          udp.sendto(b"ping", peer)
          while select.select([udp], [], [], 0.02)[0] and time.monotonic() < began + 0.3:
              word, peer = udp.recvfrom(99)
              if word == b"ping":
                  udp.sendto(b"pong", peer)
              elif not took:
                  took = 1000 * (time.monotonic() - began)
      print(json.dumps({"connected": bool(took)} | ({"connected_after_ms": took} if took else {})))' >>$LAGLAB_METRICS
