# shellcheck shell=bash
# The service's unit as systemd reads it, a gateway in a container, and restarts where `/proc` hides the gateway from its
# keepers.

need git git
need python3 python3
need systemd-analyze systemd

cargo build --locked --workspace --example scripted-agent --test confinement --test e2e
on_loopback_only cargo test --frozen --workspace --test confinement -- "$@"
# The gateway's process group leader is outside the PID namespace. The shell remains as PID 1 to reap orphans.
on_loopback_only unshare --pid --fork --mount-proc sh -c '"$@"; exit' sh \
  cargo test --frozen --workspace --test e2e stop_timeout_ends_a_close_that_hangs
# Root can see every process unless it drops its capabilities.
on_loopback_only unshare --mount --pid --fork sh -c \
  'mount -t proc -o hidepid=ptraceable proc /proc && setpriv --bounding-set=-all --inh-caps=-all "$@"; exit' sh \
  cargo test --frozen --workspace --test e2e a_turn_and_its_queue_outlive_kills
