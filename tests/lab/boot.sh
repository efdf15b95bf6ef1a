#!/bin/sh
# Boots one lab host. Runs in a mount namespace of its own, so all that it mounts ends with the host.
set -eu
name=$1 folder=$2 base=$3 cgroup=$4 bridge=$5 link=$6 address=$7 mac=$8 overlay_options=$9

echo $$ >"$cgroup/cgroup.procs"
cd "$folder"
# Keeps the network namespace's name and nspawn's locks and sockets apart from the machine's.
mount -t tmpfs tmpfs /run

# A volatile overlay wants a fresh work folder each time.
rm -rf work
mkdir -p work root
mount -t overlay overlay -o "$overlay_options,lowerdir=$base,upperdir=upper,workdir=work" root

ip netns add host
ip link add "$link" master "$bridge" up type veth peer name eth0 address "$mac" netns host
ip -netns host -batch - <<END
address add $address/24 dev eth0
link set eth0 addrgenmode none
link set eth0 up
END

set --
[ ! -L shared ] || set -- --bind="$(readlink shared):/mnt/shared"

# Podman's storage gets real folders, as an overlay cannot write to an overlay.
export SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 SYSTEMD_NSPAWN_API_VFS_WRITABLE=network SYSTEMD_SECCOMP=0
export SYSTEMD_NSPAWN_LOCK=0
exec systemd-nspawn --boot --directory=root --machine="$name" --register=no --keep-unit --capability=all \
    --network-namespace-path=/run/netns/host --console=passive --link-journal=no --resolv-conf=off --timezone=off \
    --bind="$folder/home:/home" --bind="$folder/containers:/var/lib/containers" "$@"
