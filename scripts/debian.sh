# shellcheck shell=bash
# Unpacks Debian packages into the current folder, without root and without touching the system.

debian_codename() { sed -n 's/^VERSION_CODENAME=//p' /etc/os-release; }

is_debian() { grep -qsx 'ID=debian' /etc/os-release; }

# The Debian mirror that this machine's apt uses.
debian_mirror() {
  local suite mirror
  for suite in "$(debian_codename)" stable oldstable testing unstable sid; do
    # shellcheck disable=SC2016 # apt expands the field
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' \
      "Release: $suite" 'Component: main' | sed -n 1p)
    [[ -z $mirror ]] || break
  done
  echo "${mirror:?apt has no Debian mirror among its sources}"
}

# private_apt get|cache ARGS...: apt with the machine's settings, but with its state in ./.apt,
# where nothing counts as installed. The machine's hooks belong to its own state, so they are off.
private_apt() {
  "apt-$1" -c "$PWD/.apt/apt.conf" "${@:2}"
}

# open_suite SUITE: points private_apt at a Debian suite. Signatures are checked as usual.
open_suite() {
  local mirror keyring=/usr/share/keyrings/debian-archive-keyring.gpg
  mirror=${QUERN_DEBIAN_MIRROR:-$(debian_mirror)}
  mkdir -p .apt/{lists,archives}/partial .apt/empty
  touch .apt/status
  echo "deb [signed-by=$keyring] $mirror $1 main" >.apt/sources.list
  cat >.apt/apt.conf <<EOF
#clear APT::Update;
Dir::Cache "$PWD/.apt";
Dir::State "$PWD/.apt";
Dir::State::status "$PWD/.apt/status";
Dir::Etc::SourceList "$PWD/.apt/sources.list";
Dir::Etc::SourceParts "$PWD/.apt/empty";
Dir::Etc::Preferences "$PWD/.apt/status";
Dir::Etc::PreferencesParts "$PWD/.apt/empty";
Acquire::Languages "none";
Acquire::Retries "3";
APT::Default-Release "";
APT::Install-Recommends "false";
APT::Sandbox::User "$(id -un)";
EOF
  quietly private_apt get update --error-on=any ||
    die "cannot read Debian $1 from $mirror; QUERN_DEBIAN_MIRROR names another mirror"
}

close_suite() { rm -rf .apt; }

# dependency_of PACKAGE PATTERN: the package's first dependency whose name matches.
dependency_of() {
  private_apt cache depends "$1" | sed -nE "s/^ *Depends: ($2)\$/\\1/p" | sed -n 1p | grep .
}

# unpack PACKAGE...: just these packages.
unpack() {
  quietly private_apt get download "$@"
  extract_archives ./*.deb
}

# unpack_programs PACKAGE...: these packages and all that they need, down to the C library,
# made to run in place with no chroot.
unpack_programs() {
  quietly private_apt get install --download-only --yes patchelf "$@"
  extract_archives .apt/archives/*.deb
  redirect_absolute_links
  bind_programs_to_libraries
}

extract_archives() {
  local archive
  for archive in "$@"; do
    dpkg-deb --extract "$archive" .
    rm "$archive"
  done
}

redirect_absolute_links() {
  local link
  while IFS= read -r link; do
    ln -sfn "$PWD$(readlink "$link")" "$link"
  done < <(find . -type l -lname '/*')
}

# Gives each program the unpacked loader and a search path. Libraries inherit that path unless
# they have their own, so theirs are removed.
bind_programs_to_libraries() {
  local loader libraries patchelf file
  loader=$(find "$PWD" -type f -name 'ld-*.so.*' -path '*-linux-gnu*/*' -print -quit)
  libraries=$(printf '%s:' "${loader%/*}" "$PWD"/usr/lib/*-linux-gnu*)
  mv usr/bin/patchelf .apt
  patchelf=("$loader" --library-path "${libraries%:}" .apt/patchelf)

  while IFS= read -r file; do
    "${patchelf[@]}" --print-interpreter "$file" &>/dev/null || continue
    "${patchelf[@]}" --set-interpreter "$loader" "$file"
    "${patchelf[@]}" --force-rpath --set-rpath "$libraries\$ORIGIN/../lib" "$file"
  done < <(find usr -type f -executable ! -name '*.so*')

  while IFS= read -r file; do
    [[ -z $("${patchelf[@]}" --print-rpath "$file" 2>/dev/null) ]] ||
      "${patchelf[@]}" --remove-rpath "$file"
  done < <(find usr/lib -type f -name 'lib*.so*')
}
