#!/bin/sh
# Usage: install_packages.sh GROUP...    where each group is build, test or lint
# Installs the Debian packages that are missing. Where it cannot, it lists them and lets the build try, since they may
# have been installed some other way.
set -eu

packages=
for group in "$@"; do
    case $group in
    build)
        packages="$packages gcc libc6-dev make cmake pkg-config ca-certificates libjansson-dev libpcre2-dev"
        packages="$packages libutf8proc-dev libxxhash-dev libcurl4-openssl-dev libssl-dev libedit-dev"
        ;;
    test) packages="$packages libcmocka-dev libsimde-dev locales python3 python3-venv" ;;
    lint) packages="$packages clang-format clang-tidy python3 python3-venv" ;;
    *)
        echo "$0: unknown group '$group'; the groups are build, test and lint" >&2
        exit 2
        ;;
    esac
done

if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get. Dunnock needs its equivalents of these Debian packages:$packages" >&2
    exit 0
fi

missing=
for package in $packages; do
    dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" = 0 ]; then
    as_root=
elif command -v sudo >/dev/null; then
    as_root=sudo
else
    echo "Packages are missing and there is no sudo. As root, run: apt-get install$missing" >&2
    exit 0
fi

echo "Installing$missing" >&2
$as_root apt-get update -qq || echo "Some package lists could not be updated; trying with those at hand" >&2
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
