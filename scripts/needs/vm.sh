#!/usr/bin/env bash
# Unpacks Debian's kernels and their headers into $XPROF_BPF_CACHE/kernels/SERIES, for scripts/vm.
# Nothing is installed on the host.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/lib/setup.sh
source scripts/lib/setup.sh

# The packages' own names carry an ABI number, so they are found through the metapackages.
declare -A flavours=([6.1]=amd64 [6.12]=6.12-amd64)
# What a guest needs before it can see the host's files.
boot_modules=(virtio_pci virtio_console 9pnet_virtio 9p overlay)
# Large, and of no use to a guest that has none of this hardware.
unwanted=(sound drivers/{iio,infiniband,scsi,staging,usb} drivers/gpu/drm/{amd/amdgpu,nouveau,radeon}
  drivers/net/{ethernet,wireless} drivers/media/{dvb-frontends,i2c,pci,tuners,usb})

# dependencies PACKAGE PATTERN
dependencies() {
  { apt-cache depends "$1" || true; } |
    awk -v pattern="$2" '$1 ~ /Depends:$/ && $2 ~ pattern { print $2 }'
}

# unpack FLAVOUR fills the current folder.
unpack() {
  local image headers package
  "${SUDO[@]}" apt-get -qq update
  image=$(dependencies "linux-image-$1" '^linux-image')
  if [ -z "$image" ]; then
    echo "apt knows no linux-image-$1: add Debian 12's security archive to its sources" >&2
    return 1
  fi
  headers=${image/image/headers}
  # shellcheck disable=SC2046
  apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$image" "$headers" \
    $(dependencies "$headers" '^linux-(headers|kbuild)')
  for package in *.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x "${unwanted[@]/#/--exclude=*/kernel/}"
    rm "$package"
  done
  [ -d lib/modules ] || ln -s usr/lib lib
  echo "${image#linux-image-}" >release
}

# The headers' makefiles name each other by their installed paths.
relocate_headers() {
  sed -i "s| /usr/src/| $1/usr/src/|" "usr/src/linux-headers-$release/Makefile"
  ln -s "usr/src/linux-headers-$release" headers
}

make_initramfs() {
  local module
  mkdir -p initramfs/{bin,modules}
  cp /bin/busybox initramfs/bin
  /sbin/modprobe -d . -S "$release" -a --show-depends "${boot_modules[@]}" |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
    while read -r module; do
      xz -dcf "$module" >"initramfs/modules/$(basename "$module" .xz)"
      basename "$module" .xz >>initramfs/modules/order
    done
  (cd initramfs && find . | cpio --quiet -o -H newc -R 0:0) >initramfs.cpio
  rm -r initramfs
}

mkdir -p "$XPROF_BPF_CACHE/kernels"
exec 9>"$XPROF_BPF_CACHE/kernels/lock"
flock 9
for series in "${!flavours[@]}"; do
  folder=$XPROF_BPF_CACHE/kernels/$series
  [ ! -e "$folder/ready" ] || continue
  step "Unpacking Debian's Linux $series into $folder"
  rm -rf "$folder"
  mkdir "$folder"
  (
    cd "$folder"
    unpack "${flavours[$series]}"
    release=$(<release)
    # Emulation makes unpacking them in the guest slow.
    find lib/modules/ -path '*/drivers/gpu/*.xz' -exec xz -d {} + -o -path '*/drivers/accel/*.xz' -exec xz -d {} +
    /sbin/depmod -b . "$release"
    relocate_headers "$folder"
    make_initramfs
    touch ready
  )
done
