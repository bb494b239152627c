#include <yajl/absent.h>
