/* Builds JSON without malloc or stdio. */
#include "probe.h"
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { TEXT_SIZE = 1 << 24, LONGEST_STRING = 1024 };

void *map_memory(size_t size) {
    long address = syscall(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1L, 0L);
    return address == -1 ? NULL : (void *)address;
}

int text_open(Text *text) {
    text->start = text->at = map_memory(TEXT_SIZE);
    text->end = text->start ? text->start + TEXT_SIZE : NULL;
    return text->start != NULL;
}

void text_close(Text *text) { syscall(SYS_munmap, text->start, (size_t)TEXT_SIZE); }

static void put_char(Text *text, char character) {
    if (text->at < text->end) *text->at++ = character;
}

void put(Text *text, const char *plain) {
    while (*plain) put_char(text, *plain++);
}

void put_number(Text *text, long number) {
    if (number < 0) number = 0;
    if (number >= 10) put_number(text, number / 10);
    put_char(text, '0' + number % 10);
}

static void put_escape(Text *text, Py_UCS4 unit) {
    put(text, "\\u");
    for (int shift = 12; shift >= 0; shift -= 4) put_char(text, "0123456789abcdef"[unit >> shift & 15]);
}

static void put_point(Text *text, Py_UCS4 point) {
    if (point >= ' ' && point < 127 && point != '"' && point != '\\') {
        put_char(text, (char)point);
    } else if (point < 0x10000) {
        put_escape(text, point);
    } else {
        put_escape(text, 0xd7c0 + (point >> 10));
        put_escape(text, 0xdc00 + (point & 0x3ff));
    }
}

void put_quoted(Text *text, const char *ascii) {
    put_char(text, '"');
    while (*ascii) put_point(text, (unsigned char)*ascii++);
    put_char(text, '"');
}

void put_string(Text *text, PyObject *string) {
    put_char(text, '"');
    for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(string) && i < LONGEST_STRING; i++)
        put_point(text, PyUnicode_READ_CHAR(string, i));
    put_char(text, '"');
}
