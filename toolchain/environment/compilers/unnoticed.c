/* Preloaded into a compiler whose inputs are written down anyway, so that its reading leaves no time of access.
   A file that has one after the build was therefore read by something else. A call that is missed here only makes
   a file look so. SANENV_UNNOTICED is how the names to hide end; empty for all. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef open64
#undef openat64
#undef fopen64

static int hide(int descriptor, const char *path)
{
    const char *ending = getenv("SANENV_UNNOTICED");
    if (descriptor >= 0 && ending && strlen(path) >= strlen(ending) &&
        !strcmp(path + strlen(path) - strlen(ending), ending)) {
        int before = errno;
        fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NOATIME);
        errno = before;
    }
    return descriptor;
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define READ_MODE \
    va_list rest; \
    va_start(rest, flags); \
    int mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0; \
    va_end(rest)

#define OPENERS(bits) \
    int open##bits(const char *path, int flags, ...) \
    { \
        READ_MODE; \
        return hide(REAL(open##bits)(path, flags, mode), path); \
    } \
    int openat##bits(int folder, const char *path, int flags, ...) \
    { \
        READ_MODE; \
        return hide(REAL(openat##bits)(folder, path, flags, mode), path); \
    } \
    int __open##bits##_2(const char *path, int flags) \
    { \
        return hide(REAL(open##bits)(path, flags), path); \
    } \
    FILE *fopen##bits(const char *path, const char *how) \
    { \
        FILE *stream = REAL(fopen##bits)(path, how); \
        if (stream) \
            hide(fileno(stream), path); \
        return stream; \
    }

OPENERS()
#ifdef __GLIBC__
OPENERS(64)
#endif
