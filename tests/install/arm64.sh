#!/usr/bin/env bash
# arm64.sh 4|16|64: the portable package for arm64, in a QEMU guest whose pages have so many KiB. The
# tests are cross-built, and the guest has Debian 12's libraries and programs. It has no network and
# no disk.
# shellcheck source=../cli/lib.sh
source "$(dirname "$0")/../cli/lib.sh"

top=$(realpath "$(dirname "$0")/../..")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/softhca
page_kib=$1
# One build serves the two smaller sizes.
test_page_kib=$((page_kib < 16 ? 16 : page_kib))
build=$SHCA_BUILD/arm64-${test_page_kib}k
# shellcheck source=../../tools/portable/debian.sh
source "$top/tools/portable/debian.sh"

guest_packages=(bash coreutils diffutils findutils grep sed mawk jq procps mount util-linux iproute2
	cmake ibverbs-utils librdmacm1 libcmocka0 libjemalloc2 libucx0 libopenmpi3)

# unpacked FOLDER SUITE APT_ARGUMENT...: the files of the packages that apt downloads, kept in FOLDER.
unpacked() {
	local deb

	[[ ! -e $1/complete ]] || return 0
	rm -rf "$1"
	mkdir -p "$1/debs/partial"
	(cd "$1/debs" && debian_apt "$2" arm64 -o "Dir::Cache::Archives=$1/debs" "${@:3}" >/dev/null)
	for deb in "$1"/debs/*.deb; do
		dpkg-deb --extract "$deb" "$1/files"
	done
	rm -rf "$1"/debs "$1"/files/{,usr/}lib/modules "$1"/files/usr/share/{doc,locale,man}
	touch "$1/complete"
}

# fetch_kernel SUITE META_PACKAGE: sets `kernel`.
fetch_kernel() {
	if [[ ! -e $cache/$2/complete ]]; then
		debian_apt "$1" arm64 update --error-on=any
		unpacked "$cache/$2" "$1" download "$(debian_apt "$1" arm64 install --simulate "$2" |
			awk '$1 == "Inst" && $2 ~ /^linux-image-[0-9]/ { print $2 }')"
	fi
	kernel=$(echo "$cache/$2"/files/boot/vmlinuz-*)
}

# Sets `kernel`.
build_kernel() {
	local script=$top/tests/install/kernel-64k.sh

	kernel=$cache/linux-arm64-64k-$(sha256sum <"$script" | cut -c -8)
	[[ ! -e $kernel ]] || return 0
	need flex bison bc make xz
	"$script" "$kernel"
}

build_package_and_tests() {
	local toolchain

	toolchain=$("$top/tools/portable/sysroot.sh" arm64 libcmocka{0,-dev})/toolchain.cmake
	grep -qsF "$toolchain" "$build/CMakeCache.txt" || rm -rf "$build"
	cmake -S "$top" -B "$build" -G Ninja "-DCMAKE_TOOLCHAIN_FILE=$toolchain" -DSOFTHCA_TESTS=ON \
		-DSOFTHCA_WERROR=ON -DSOFTHCA_CLANG=OFF -DSOFTHCA_TEST_PAGE_SIZE=$((test_page_kib * 1024)) >/dev/null
	cmake --build "$build" -- -k 0 >"$build/build.log" ||
		fail "$(grep -E "error:|undefined" "$build/build.log")"
	cpack --config "$build/CPackConfig.cmake" -G TGZ -B "$build/packages" >/dev/null
}

# The tests keep their paths, but `bin` and `lib` come from the tarball. Emulation is slow, so each
# pingpong runs once.
make_initrd() {
	local root=$scratch/root

	cp -a "$guest/files" "$root"
	mkdir -p "$root"{/dev,/proc,/sys,/tmp,"$top","$build"}
	ln -s mawk "$root/usr/bin/awk"
	[[ -e $root/bin/sh ]] || ln -s bash "$root/bin/sh"
	cp -a "$top/tests" "$root$top"
	cp -a "$build"/{tests,examples,CTestTestfile.cmake} "$root$build"
	find "$root$build" -name CMakeFiles -prune -exec rm -rf {} +
	tar -xf "$build"/packages/*portable*arm64.tar.gz -C "$root$build" --strip-components=1
	install /dev/stdin "$root/init" <<-EOF
		#!/bin/bash
		export PATH=/usr/bin:/bin:/usr/sbin:/sbin HOME=/tmp
		export SHCA_ONLY='^(pingpong (rc|uc|ud|srq) -c|xsrq_pingpong)\$'
		mount -t proc proc /proc && mount -t sysfs sysfs /sys && mount -t devtmpfs dev /dev
		mkdir /dev/shm && mount -t tmpfs tmpfs /dev/shm && ln -s /proc/self/fd /dev/fd
		ln -s fd/0 /dev/stdin && ip link set lo up
		echo "guest: \$(uname -m), \$(grep -m 1 KernelPageSize /proc/self/smaps | tr -s ' ')"
		ctest --test-dir ${build@Q} --output-on-failure --no-tests=error -LE slow -R "\$chosen" \\
			-E "\$left_out" 2>&1 | cat
		echo "guest: ctest ended with \${PIPESTATUS[0]}"
		echo o >/proc/sysrq-trigger && sleep 60
	EOF
	(cd "$root" && find . | cpio --create --format newc --owner 0:0 --quiet) >"$scratch/initrd"
	rm -rf "$root"
}

# boot SHIFT CHOSEN LEFT_OUT: runs the tests that match only the first pattern. The guest's clock adds
# 2^SHIFT ns for each instruction, so a busy host makes no deadline pass.
boot() {
	timeout 6000 qemu-system-aarch64 -machine virt -cpu neoverse-n1 -m 4096 -nic none \
		-icount "shift=$1,sleep=off" \
		-display none -monitor none -serial stdio -no-reboot -initrd "$scratch/initrd" \
		-kernel "$kernel" -append "loglevel=1 panic=-1 mitigations=off chosen=$2 left_out=$3" \
		</dev/null | tee --append "$log" >"$work/guest.out"
	expect_output guest "^guest: aarch64, KernelPageSize: $page_kib kB"
	expect_output guest '^guest: ctest ended with 0'
	! has_printed guest Skipped || fail "a test was skipped"
}

the_package_passes() {
	boot 2 "^(verbs\.($verbs)|memory\.($memory)|$others)$" '^verbs\.processes$'
	expect_output guest 'programs.pingpong \.* +Passed'
}

# This test times pollers, which tell spinning from other work by how long their polls take. So it
# needs the speed of a real processor. The others get a slower one, whose waits are emulated sooner.
processes_share_the_core() {
	boot 0 '^verbs\.processes$' '^$'
}

the_chosen_tests_pass() {
	boot 0 "$SHCA_GUEST_TESTS" '^$'
}

need aarch64-linux-gnu-gcc qemu-system-aarch64 micromamba ninja cpio apt-get flock
guest=$cache/arm64-guest-$(sha256sum <<<"${guest_packages[*]}" | cut -c -8)
log=$build/guest-${page_kib}k.log
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
verbs='[a-z_]+' memory='holes|lifetime|pinned|shared' others='programs\.pingpong'

mkdir -p "$cache"
((page_kib != 64)) || build_kernel
# The three sizes share the downloads, and two of them the build.
exec 8>"$cache/arm64.lock"
flock 8
case $page_kib in
4)
	fetch_kernel bookworm linux-image-arm64
	verbs+='|transfer\..*' memory+='|far|invisible|pinned\.(ucx|open-mpi)-last|races' others+='|model'
	;;
16) fetch_kernel trixie linux-image-arm64-16k ;;
64) verbs='cq|datagram|device|direct_link|fast_path|limits|memory|protection|regions|srq|transfer|xrc' ;;
esac
build_package_and_tests
unpacked "$guest" bookworm install --download-only --no-install-recommends --yes "${guest_packages[@]}"
make_initrd
exec 8>&-

: >"$log"
if [[ ${SHCA_GUEST_TESTS-} ]]; then
	check the_chosen_tests_pass
else
	check the_package_passes
	check processes_share_the_core
fi
finish
