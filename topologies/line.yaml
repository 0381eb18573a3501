description: Two hosts on one perfect link, for you to change with --set
hosts: [a, b]
default_link: {}
game: { modes: [p2p] }
