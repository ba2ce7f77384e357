#!/bin/sh
# Give a disposable GitHub runner the programs that the tests use. It has npm and git already.
set -eu

npm install --global --silent prettier@3.10.3 vite@8.4.6
"$(dirname "$0")/install-managers.sh"

if [ "$(uname)" = Darwin ]; then
    brew install composer git-lfs
    exit
fi
sudo apt-get update
sudo apt-get install --yes --no-install-recommends \
    bubblewrap busybox-static curl git-lfs iproute2 openssl perl procps util-linux
# Ubuntu 24.04 denies bubblewrap its user namespace until this is off.
sudo sysctl --ignore --write kernel.apparmor_restrict_unprivileged_userns=0
