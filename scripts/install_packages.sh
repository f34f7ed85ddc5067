#!/bin/sh
# Usage: install_packages.sh GROUP...    where each group is build, test, web, peers, fuzz, lint or arm
# Installs the Debian packages that are missing. Where it cannot, it lists them and lets the build try, since they may
# have been installed some other way.
set -eu

packages=
for group in "$@"; do
    case $group in
    build)
        packages="$packages gcc libc6-dev make cmake pkg-config ca-certificates libjansson-dev libpcre2-dev"
        packages="$packages libutf8proc-dev libxxhash-dev libcurl4-openssl-dev libssl-dev libedit-dev opencl-c-headers"
        packages="$packages libmicrohttpd-dev"
        ;;
    test)
        packages="$packages libcmocka-dev libsimde-dev locales man-db time zsh python3 python3-venv"
        packages="$packages libatomic1 ocl-icd-opencl-dev pocl-opencl-icd oclgrind"
        packages="$packages default-jdk-headless"
        ;;
    web) packages="$packages chromium" ;; # And nginx, below.
    peers) packages="$packages g++ make cmake python3-venv" ;;
    fuzz) packages="$packages clang libclang-rt-dev llvm" ;;
    lint) packages="$packages clang-format clang-tidy default-jdk-headless python3 python3-venv" ;;
    arm)
        packages="$packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user"
        packages="$packages libjansson-dev:arm64 libpcre2-dev:arm64 libutf8proc-dev:arm64 libcmocka-dev:arm64"
        ;;
    *)
        echo "$0: unknown group '$group'; the groups are build, test, web, peers, fuzz, lint and arm" >&2
        exit 2
        ;;
    esac
done

# Debian has no ONNX Runtime, and its wheels have no headers. Only the headers of this package are used.
install_ort_headers() {
    folder=${XDG_CACHE_HOME:-$HOME/.cache}/dunnock-dev/onnxruntime
    [ ! -d "$folder/include/onnxruntime" ] || return 0
    for installer in micromamba mamba conda; do
        command -v $installer >/dev/null || continue
        $installer create --quiet --yes --prefix "$folder" --channel conda-forge 'onnxruntime-cpp=1.24.2=*cpu' && return
    done
    echo "ONNX Runtime's headers come from conda-forge's onnxruntime-cpp, through micromamba, mamba or conda." >&2
    echo "Without them, Dunnock builds but cannot run static graphs or use an NPU." >&2
}
case " $* " in *" build "*) install_ort_headers ;; esac

if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get. Dunnock needs its equivalents of these Debian packages:$packages" >&2
    exit 0
fi

# Installing nginx's package would start a service on port 80, now and at every boot. The tests need only the program,
# so the package is unpacked into the user's cache folder. Its libraries come with the build group.
unpack_nginx() (
    folder=${XDG_CACHE_HOME:-$HOME/.cache}/dunnock-dev/nginx
    if PATH=$PATH:/usr/sbin:$folder/usr/sbin command -v nginx >/dev/null; then exit 0; fi
    mkdir -p "$folder" && cd "$folder"
    apt-get download -qq nginx && dpkg-deb --extract nginx_*.deb . && rm nginx_*.deb && exit 0
    echo "nginx could not be downloaded, so its tests will skip. Run apt-get update, and try again." >&2
)
# It goes last, when the package lists are fresh.
case " $* " in *" web "*) trap unpack_nginx EXIT ;; esac

missing=
native=$(dpkg --print-architecture)
for package in $packages; do
    # A name with no architecture must not be satisfied by a foreign package.
    case $package in *:*) wanted=${package#*:} ;; *) wanted="$native|all" ;; esac
    dpkg-query --show --showformat='${db:Status-Status} ${Architecture}\n' "$package" 2>/dev/null |
        grep -Eqx "installed ($wanted)" ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0
case $missing in *:arm64*) add_arm="dpkg --add-architecture arm64" ;; *) add_arm= ;; esac

if [ "$(id -u)" = 0 ]; then
    as_root=
elif command -v sudo >/dev/null; then
    as_root=sudo
else
    echo "Packages are missing and there is no sudo. As root, run:" >&2
    echo "${add_arm:+$add_arm && }apt-get update && apt-get install$missing" >&2
    exit 0
fi

echo "Installing$missing" >&2
[ -z "$add_arm" ] || $as_root $add_arm
$as_root apt-get update -qq || echo "Some package lists could not be updated; trying with those at hand" >&2
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
