int in_own_library(void) { return 1; }
