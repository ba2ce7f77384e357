#!/bin/sh
# Give a disposable GitHub runner the programs that the tests use. It has npm already.
set -eu

if [ "$(uname)" = Darwin ]; then
    brew install composer
    exit
fi
sudo apt-get update
sudo apt-get install --yes --no-install-recommends bubblewrap
# Ubuntu 24.04 denies bubblewrap its user namespace until this is off.
sudo sysctl --ignore --write kernel.apparmor_restrict_unprivileged_userns=0
