#!/usr/bin/env bash
# Installs what emulab lacks on Debian or Ubuntu: distribution packages, then .venv in the checkout.
# It is silent when nothing is missing, and asks first only when it has a terminal.
#
#   --no-lab   leave out the packages that only a live lab needs
#   --test     add the linter, the type checker and the test runner
set -euo pipefail
exec 1>&2  # the caller's standard output may be JSON
cd "$(dirname "$(readlink -f "$0")")/.."
export PATH="$PATH:/usr/local/sbin:/usr/sbin:/sbin"

lab=yes
extras=
for option in "$@"; do
  case $option in
    --no-lab) lab= ;;
    --test) extras='[test]' ;;
    *) echo "usage: provision.sh [--no-lab] [--test]"; exit 2 ;;
  esac
done

fail() { echo "emulab: $*"; exit 2; }
has() { command -v "$1" >/dev/null; }

# Two first runs at once would build the same environment.
exec 9<scripts/provision.sh
if has flock; then flock 9 || true; fi

# The distribution's Python is readable by every user, which one in a home folder may not be.
python=${PYTHON:-}
for candidate in /usr/bin/python3 python3; do
  if [ -z "$python" ] && has "$candidate" &&
    "$candidate" -ISc 'import sys; sys.exit(sys.version_info < (3, 10))'; then
    python=$candidate
  fi
done
[ -n "$python" ] || fail "Python 3.10 or later is needed"

# The environment is rebuilt when the dependencies or the C sources change, or the checkout moves.
fingerprint=$({ pwd -P; cat pyproject.toml hatch_build.py emulab/datapath/native/*.[ch]; } | cksum)
installed=$(cat .venv/provisioned 2>/dev/null || true)
environment=yes
if [ -x .venv/bin/python ] && { [ "$(uname)" != Linux ] || [ -e emulab/datapath/native/libpump.so ]; }; then
  case $installed in "$fingerprint$extras" | "$fingerprint[test]") environment= ;; esac
fi

packages=()
if [ -n "$environment" ] && ! "$python" -Ic 'import ensurepip' 2>/dev/null; then
  packages+=(python3-venv)
fi
if [ -n "$lab" ]; then
  has mnexec || packages+=(mininet)
  has ifconfig || packages+=(net-tools)
  has ovs-vswitchd || packages+=(openvswitch-switch)
  has tc || packages+=(iproute2)
  has setpriv || packages+=(util-linux)
  # For the shell's users.
  has ping || packages+=(iputils-ping)
  has iperf3 || packages+=(iperf3)
  has tcpdump || packages+=(tcpdump)
  [ -z "$extras" ] || has tshark || packages+=(tshark)
  # The library's own package has a different name in each release.
  case $(ldconfig -p) in *libbpf.so*) ;; *) packages+=(libbpf-dev) ;; esac
fi
[ ${#packages[@]} -gt 0 ] || [ -n "$environment" ] || exit 0

if [ ${#packages[@]} -gt 0 ]; then
  has apt-get || fail "this is not Debian or Ubuntu; install the equivalents of: ${packages[*]}"
  [ "$(id -u)" = 0 ] || fail "${packages[*]} must be installed; run: sudo scripts/provision.sh"
  echo "emulab will install these packages: ${packages[*]}"
fi
if [ -n "$environment" ]; then
  [ -w . ] || fail "cannot write to $PWD; run: sudo scripts/provision.sh"
  echo "emulab will install its Python dependencies in $PWD/.venv"
fi
if [ -t 0 ]; then
  read -r -p "Go on? [Y/n] " answer || answer=no
  case $answer in "" | [Yy]*) ;; *) fail "nothing was installed" ;; esac
fi

if [ ${#packages[@]} -gt 0 ]; then
  apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  # One unreachable source fails the update, though the packages may still be had.
  "${apt[@]}" update </dev/null || true
  "${apt[@]}" install -y --no-install-recommends "${packages[@]}" </dev/null >/dev/null ||
    fail "apt-get could not install ${packages[*]}"
fi

if [ -n "$environment" ]; then
  give_back() {
    [ "$(id -u)" = 0 ] || return 0
    find .venv emulab controllers -user 0 \
      \( -path '.venv*' -o -path '*__pycache__*' -o -name '*.so' -o -name '*.o' \) \
      -exec chown -h --reference=. {} + 2>/dev/null || true
  }
  trap give_back EXIT
  rm -f .venv/provisioned
  .venv/bin/python -Ic 'import pip' 2>/dev/null || "$python" -m venv --clear .venv
  echo "Installing, and compiling the data path. This takes a minute or two."
  PYTHONDONTWRITEBYTECODE=1 .venv/bin/python -m pip install --quiet --disable-pip-version-check --editable ".$extras" ||
    fail "pip could not install emulab"
  .venv/bin/python -m compileall -q emulab controllers
  echo "$fingerprint$extras" >.venv/provisioned
fi
