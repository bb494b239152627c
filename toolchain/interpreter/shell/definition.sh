# shellcheck shell=bash
# python-build's definition of a CPython whose source is unpacked already.
exec 4>&1 # its log
# shellcheck disable=SC2317 # python-build calls it
fetch_unpacked() { :; }
package_option python make LINKCC=link-python
package_option python make_install LINKCC=link-python
install_package_using unpacked 0 "$SANENV_PACKAGE" standard symlink_version_suffix copy_python_gdb
