#!/usr/bin/env bash
# Runs a command with ROS 2 set up, in namespaces of its own. DDS discovers by multicast, so it gets
# only loopback and a private /dev/shm. No process outlives the command.
# Usage: ROS2_FOLDER=FOLDER run.sh COMMAND...
set -euo pipefail
. "$(dirname "$0")/env.sh"
as_root=()
[ "$(id -u)" = 0 ] || as_root=(--map-root-user)
exec unshare "${as_root[@]}" --net --mount --pid --fork --kill-child --mount-proc bash -c \
  'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && mount -t tmpfs shm /dev/shm && "$@"; exit $?' - "$@"
