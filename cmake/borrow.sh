#!/bin/sh
# usage: borrow.sh FOLDER PACKAGE...
# Unpacks Debian packages, and what they need that is not installed, in FOLDER/root. It uses the
# system's own apt sources and keys, needs no root, and installs nothing.
set -eu
folder=$1
shift
command -v apt-get >/dev/null || exit 1
echo "Unpacking in the build folder: $*"
mkdir -p "$folder/lists/partial" "$folder/cache/archives/partial"
private_apt() {
  apt-get -qq -o Dir::State::lists="$folder/lists" -o Dir::Cache="$folder/cache" \
    -o Debug::NoLocking=true -o APT::Sandbox::User="$(id -un)" "$@"
}
private_apt update
private_apt install --yes --download-only --no-install-recommends --reinstall "$@"
for archive in "$folder"/cache/archives/*.deb; do
  dpkg-deb --extract "$archive" "$folder/root"
done

# Where a library is installed and only its headers were missing, NAME.so points at nothing here.
cd "$folder/root"
find usr/lib -name '*.so' -xtype l | while read -r link; do
  ln -sf "/$(dirname "$link")/$(basename "$(readlink "$link")")" "$link"
done
