#!/bin/sh
# Run Python as 64-bit Arm code, under QEMU, to test the compiled engine's Arm kernels:
#
#     sh tools/on_arm.sh FOLDER -m pytest tests/reference_runner/compiled/test_processors.py
#     sh tools/on_arm.sh FOLDER -m tosa_lower run GRAPH.tosa --input x.npy -o OUT --engine compiled
#
# Needs Debian or a system like it, with qemu-user and pip. The first call unpacks Debian's Python
# for Arm and our dependencies into FOLDER, and changes nothing else.
set -eu
mkdir -p "$1"
root=$(cd "$1" && pwd)
shift
project=$(cd "$(dirname "$0")/.." && pwd)

arm_python() {
    PYTHONPATH="$project:$root/site" qemu-aarch64 -cpu max -L "$root" "$root/usr/bin/python3" "$@"
}

arm_apt() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$root/apt" \
        -o Dir::State::status="$root/apt/status" -o Dir::Cache="$root/apt" "$@"
}

if [ ! -e "$root/ready" ]; then
    mkdir -p "$root/apt/lists/partial" "$root/apt/archives/partial"
    touch "$root/apt/status"
    arm_apt update
    arm_apt install --download-only --no-install-recommends python3 libstdc++6
    for package in "$root"/apt/archives/*.deb; do
        dpkg --extract "$package" "$root"
    done
    [ -e "$root/lib" ] || ln -s usr/lib "$root/lib"
    version=$(arm_python -c 'import platform; print(platform.python_version())')
    pip install --quiet --no-warn-conflicts --target "$root/site" --only-binary :all: \
        --python-version "$version" \
        --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 \
        --platform manylinux2014_aarch64 numpy ml_dtypes "llvmlite<0.51" threadpoolctl pytest
    touch "$root/ready"
fi
arm_python "$@"
