#include <assert.h>

int rotten(void) {
    assert(a_name_that_is_long_gone);
    return 1;
}
