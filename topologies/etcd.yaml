description: Five etcd nodes across cloud regions lose their leader (needs etcd and etcdctl)
hosts: [virginia, oregon, ireland, frankfurt, tokyo, client]
routers: [east, west, europe, asia]
links:
  - { between: [[virginia, client], east], delay: 1ms }
  - { between: [oregon, west], delay: 1ms }
  - { between: [[ireland, frankfurt], europe], delay: 6ms }
  - { between: [tokyo, asia], delay: 1ms }
  - { between: [east, [west, europe]], delay: 32ms }
  - { between: [west, asia], delay: 48ms }
vars: { nodes: virginia oregon ireland frankfurt tokyo }
programs:
  - host: [virginia, oregon, ireland, frankfurt, tokyo]
    run: >
      exec etcd --name $LAGLAB_HOST --data-dir $LAGLAB_TMP/data --heartbeat-interval 150 --election-timeout 1500
      --listen-peer-urls http://0.0.0.0:2380 --initial-advertise-peer-urls http://$LAGLAB_HOST:2380
      --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls http://$LAGLAB_HOST:2379
      --initial-cluster $(for node in $LAGLAB_NODES; do echo $node=http://$node:2380; done | paste -sd,)
    background: true
    ready: { line: ready to serve client requests }
  # One write after another, to each node in turn.
  - host: client
    run: |
      while :; do for node in $LAGLAB_NODES; do
        ETCDCTL_API=3 etcdctl --endpoints $node:2379 --dial-timeout 1s --command-timeout 1s put key value &
        sleep 0.1
      done; done
    background: true
    metrics: [{ match: '^(?<writes>OK)' }]
  - host: client
    at: 5s
    run: |
      endpoints=$(for node in $LAGLAB_NODES; do echo $node:2379; done | paste -sd,)
      leader=$(ETCDCTL_API=3 etcdctl --endpoints $endpoints endpoint status | awk -F', ' '$5 == "true" { print $1 }')
      laglab ctl "crash: ${leader%:*}" && sleep 8
expect:
  writes: { kind: count, min: 40 }
duration: 20s
