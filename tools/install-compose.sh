#!/bin/sh
# Install conda-forge's Docker Compose as a plugin of the docker command, for the tests.
# Debian 12 packages only the obsolete v1. Needs micromamba, and write access to PREFIX.
# Usage: tools/install-compose.sh [PREFIX]
set -eu

prefix=${1:-/usr/local}
environment=$prefix/lib/toolcall-compose

export DOCKER_HOST=unix:///dev/null # no engine is needed

if docker compose version 2>/dev/null; then
    exit 0
fi
micromamba create --quiet --yes --prefix "$environment" --channel conda-forge 'docker-compose>=2.35'
mkdir -p "$prefix/lib/docker/cli-plugins"
ln -sf "$environment/bin/docker-compose" "$prefix/lib/docker/cli-plugins/docker-compose"
"$prefix/lib/docker/cli-plugins/docker-compose" version
