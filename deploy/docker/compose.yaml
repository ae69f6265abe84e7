# Three nodes on one machine, with tokens and TLS. docs/operations/containers.md starts them.
x-node: &node
  image: logd
  # The keys and the data belong to you, so the nodes run as you.
  user: "${LOGD_USER:?set it to your user and group IDs, like 1000:1000}"
  command:
    - serve
    - --data=/data
    - --listen=0.0.0.0:7400
    - --peer-listen=0.0.0.0:7500
    - --peers=n1:7500,n2:7500,n3:7500
    - --auth-file=/secrets/root.sha256
    - --tls-cert=/secrets/node.crt
    - --tls-key=/secrets/node.key
    - --peer-cert=/secrets/node.crt
    - --peer-key=/secrets/node.key
    - --peer-ca=/secrets/ca.crt
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 45s

services:
  n1:
    <<: *node
    environment: {LOGD_NAME: n1, LOGD_PEER_ADVERTISE: "n1:7500"}
    ports: ["127.0.0.1:7400:7400"]
    volumes:
      - ./data/n1:/data
      - ./secrets/n1.crt:/secrets/node.crt:ro
      - ./secrets/n1.key:/secrets/node.key:ro
      - ./secrets/ca.crt:/secrets/ca.crt:ro
      - ./secrets/root.sha256:/secrets/root.sha256:ro
  n2:
    <<: *node
    environment: {LOGD_NAME: n2, LOGD_PEER_ADVERTISE: "n2:7500"}
    ports: ["127.0.0.1:7401:7400"]
    volumes:
      - ./data/n2:/data
      - ./secrets/n2.crt:/secrets/node.crt:ro
      - ./secrets/n2.key:/secrets/node.key:ro
      - ./secrets/ca.crt:/secrets/ca.crt:ro
      - ./secrets/root.sha256:/secrets/root.sha256:ro
  n3:
    <<: *node
    environment: {LOGD_NAME: n3, LOGD_PEER_ADVERTISE: "n3:7500"}
    ports: ["127.0.0.1:7402:7400"]
    volumes:
      - ./data/n3:/data
      - ./secrets/n3.crt:/secrets/node.crt:ro
      - ./secrets/n3.key:/secrets/node.key:ro
      - ./secrets/ca.crt:/secrets/ca.crt:ro
      - ./secrets/root.sha256:/secrets/root.sha256:ro
