#!/usr/bin/env bash
# kernel-64k.sh FILE: builds an arm64 kernel with pages of 64 KiB, which Debian does not offer, from
# Debian 12's source. It has only what QEMU's `virt` machine and the tests need.
set -euo pipefail
# shellcheck source=../../tools/portable/debian.sh
source "$(dirname "$0")/../../tools/portable/debian.sh"

options=(ARM64_64K_PAGES ARM64_VA_BITS_48 PRINTK TTY SERIAL_AMBA_PL011 SERIAL_AMBA_PL011_CONSOLE
	MAGIC_SYSRQ BLK_DEV_INITRD BINFMT_ELF BINFMT_SCRIPT DEVTMPFS PROC_FS SYSFS TMPFS SYSVIPC
	HIGH_RES_TIMERS CROSS_MEMORY_ATTACH CHECKPOINT_RESTORE SECCOMP NAMESPACES USER_NS NET UNIX INET
	TRANSPARENT_HUGEPAGE HUGETLBFS)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

debian_download bookworm arm64 "$scratch" linux-source-6.1
dpkg-deb --extract "$scratch"/*.deb "$scratch"
tar -C "$scratch" -xf "$scratch"/usr/src/linux-source-6.1.tar.xz
printf 'CONFIG_%s=y\n' "${options[@]}" >"$scratch/options"
make=(make -s -C "$scratch/linux-source-6.1" ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-)
"${make[@]}" "KCONFIG_ALLCONFIG=$scratch/options" allnoconfig
"${make[@]}" --jobs "$(nproc)" Image
cp "$scratch/linux-source-6.1/arch/arm64/boot/Image" "$1.new"
mv "$1.new" "$1"
