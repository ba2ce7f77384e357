#!/bin/sh
# Install the releases of pnpm, Yarn and Bun that the shell's tests run, each in its own folder.
set -eu
cd "$(dirname "$0")/.."

install() {
    folder=.nox/managers/$1
    mkdir -p "$folder"
    # pnpm and Bun put their native programs in place with a script, which npm 12 must be allowed.
    printf '{"dependencies": {"%s": "%s"}, "allowScripts": {"%s": true}}\n' "$2" "$3" "$2" \
        >"$folder/package.json"
    npm install --prefix "$folder" --prefer-offline --no-audit --no-fund --loglevel=error
    "$folder/node_modules/.bin/${1%-*}" --version
}

install pnpm-10 pnpm 10.34.11
install pnpm-12 pnpm 12.31.0
install yarn-1 yarn 1.22.22
install yarn-4 @yarnpkg/cli-dist 4.19.0
install bun-1 bun 1.5.0
