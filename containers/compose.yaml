# Two nodes on a private network, which run perftest and an MPI job between them:
#
#   docker compose -f containers/compose.yaml run --rm node1
#   docker compose -f containers/compose.yaml down --volumes
#
# For a job of your own, or a shell, add it: `run --rm node1 mpirun --host node1,node2 ...`.
name: softhca

x-node: &node
  build:
    context: ..
    dockerfile: containers/Dockerfile
    target: test
    args:
      BASE: ${BASE:-debian:12-slim}
  volumes: [shared:/shared]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

services:
  node1:
    <<: *node
    hostname: node1
    depends_on: [node2]
    entrypoint: [tini, --, /opt/softhca/containers/node.sh, lead, node2]
    command: [/opt/softhca/containers/node.sh, example, node2]
  node2:
    <<: *node
    hostname: node2
    entrypoint: [tini, --, /opt/softhca/containers/node.sh, serve]

networks:
  default:
    internal: true

volumes:
  shared:
