/* Links only if the C library has each function that functions.h names as USE(name). */
#define USE(name) \
    char name(void); \
    void *use_##name(void) { return (void *)name; }
#include "functions.h"

int main(void) { return 0; }
