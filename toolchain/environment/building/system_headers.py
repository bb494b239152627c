"""Which package of the distribution holds a header or library that a build could not find."""

from __future__ import annotations

import re

_MISSING = re.compile(r"error: (?:([\w./+-]+): No such file|'([\w./+-]+)' file not found)")
# As Meson, CMake, pkg-config, the linker and the shell say it.
_MISSING_LIBRARY = re.compile(
    r"Dependency \"([\w.+-]+)\" not found|Could NOT find ([\w.+-]+)|[Pp]ackage '([\w.+-]+)'.* found"
    r"|cannot find -l([\w.+-]+)|(\w+?)[-_]config\W+(?:command )?not found"
)
# Debian's and Fedora's package, and their headers or folders of headers.
_PACKAGES = {
    ("libacl1-dev", "libacl-devel"): "sys/acl.h",
    ("libarchive-dev", "libarchive-devel"): "archive.h",
    ("libasound2-dev", "alsa-lib-devel"): "alsa/",
    ("libboost-dev", "boost-devel"): "boost/",
    ("libbrotli-dev", "brotli-devel"): "brotli/",
    ("libbz2-dev", "bzip2-devel"): "bzlib.h",
    ("libcairo2-dev", "cairo-devel"): "cairo.h cairo/",
    ("libcap-dev", "libcap-devel"): "sys/capability.h",
    ("libcups2-dev", "cups-devel"): "cups/",
    ("libcurl4-openssl-dev", "libcurl-devel"): "curl/",
    ("libdbus-1-dev", "dbus-devel"): "dbus/",
    ("libeigen3-dev", "eigen3-devel"): "Eigen/ eigen3/",
    ("libev-dev", "libev-devel"): "ev.h",
    ("libevent-dev", "libevent-devel"): "event.h event2/",
    ("libexpat1-dev", "expat-devel"): "expat.h",
    ("libffi-dev", "libffi-devel"): "ffi.h",
    ("libfftw3-dev", "fftw-devel"): "fftw3.h",
    ("libfreetype-dev", "freetype-devel"): "ft2build.h",
    ("libgeos-dev", "geos-devel"): "geos_c.h",
    ("libglib2.0-dev", "glib2-devel"): "glib.h glib-object.h",
    ("libgmp-dev", "gmp-devel"): "gmp.h",
    ("libgraphviz-dev", "graphviz-devel"): "graphviz/",
    ("libgsl-dev", "gsl-devel"): "gsl/",
    ("libhdf5-dev", "hdf5-devel"): "hdf5.h",
    ("libicu-dev", "libicu-devel"): "unicode/",
    ("libjpeg-dev", "libjpeg-turbo-devel"): "jpeglib.h",
    ("libkrb5-dev", "krb5-devel"): "krb5.h gssapi/",
    ("libldap2-dev", "openldap-devel"): "ldap.h lber.h",
    ("libleveldb-dev", "leveldb-devel"): "leveldb/",
    ("liblmdb-dev", "lmdb-devel"): "lmdb.h",
    ("liblz4-dev", "lz4-devel"): "lz4.h lz4frame.h",
    ("liblzma-dev", "xz-devel"): "lzma.h",
    ("libmariadb-dev", "mariadb-connector-c-devel"): "mysql.h mysql/",
    ("libmemcached-dev", "libmemcached-awesome-devel"): "libmemcached/",
    ("libmpc-dev", "libmpc-devel"): "mpc.h",
    ("libmpfr-dev", "mpfr-devel"): "mpfr.h",
    ("libopenblas-dev", "openblas-devel"): "cblas.h",
    ("libpcap-dev", "libpcap-devel"): "pcap.h pcap/",
    ("libpcre2-dev", "pcre2-devel"): "pcre2.h",
    ("libpng-dev", "libpng-devel"): "png.h",
    ("libpq-dev", "libpq-devel"): "libpq-fe.h pg_config.h",
    ("librdkafka-dev", "librdkafka-devel"): "librdkafka/",
    ("libre2-dev", "re2-devel"): "re2/",
    ("libsasl2-dev", "cyrus-sasl-devel"): "sasl/",
    ("libsnappy-dev", "snappy-devel"): "snappy.h snappy-c.h",
    ("libsodium-dev", "libsodium-devel"): "sodium.h",
    ("libsqlite3-dev", "sqlite-devel"): "sqlite3.h",
    ("libssl-dev", "openssl-devel"): "openssl/",
    ("libsystemd-dev", "systemd-devel"): "systemd/",
    ("libtiff-dev", "libtiff-devel"): "tiff.h tiffio.h",
    ("libusb-1.0-0-dev", "libusb1-devel"): "libusb.h libusb-1.0/",
    ("libuv1-dev", "libuv-devel"): "uv.h",
    ("libwebp-dev", "libwebp-devel"): "webp/",
    ("libx11-dev", "libX11-devel"): "X11/Xlib.h",
    ("libxml2-dev", "libxml2-devel"): "libxml/",
    ("libxslt1-dev", "libxslt-devel"): "libxslt/ libexslt/",
    ("libyajl-dev", "yajl-devel"): "yajl/",
    ("libyaml-dev", "libyaml-devel"): "yaml.h",
    ("libzmq3-dev", "zeromq-devel"): "zmq.h",
    ("libzstd-dev", "libzstd-devel"): "zstd.h",
    ("portaudio19-dev", "portaudio-devel"): "portaudio.h",
    ("unixodbc-dev", "unixODBC-devel"): "sql.h sqlext.h",
    ("uuid-dev", "libuuid-devel"): "uuid/",
    ("zlib1g-dev", "zlib-devel"): "zlib.h",
}


def advice_on_headers(output: str) -> str:
    """A sentence for each known header or library that a build's output says is missing."""
    known = {header: packages for packages, headers in _PACKAGES.items() for header in headers.split()}
    advice = {}
    for match in _MISSING.finditer(output):
        header = match[1] or match[2]
        if packages := known.get(header) or known.get(header.partition("/")[0] + "/"):
            advice[packages] = _sentence(header, packages)
    stems = {_stem(name): packages for packages in _PACKAGES for name in packages}
    for library in map("".join, _MISSING_LIBRARY.findall(output)):
        if packages := stems.get(_stem(library)):
            advice.setdefault(packages, _sentence(library, packages))
    return " ".join(advice.values())


def _sentence(missing: str, packages: tuple[str, str]) -> str:
    return f"{missing} comes with {packages[0]} (Debian, Ubuntu) or {packages[1]} (Fedora)."


def _stem(name: str) -> str:
    return re.sub(r"^lib|[\d.-]*(-dev|-devel)?$", "", name.lower())
