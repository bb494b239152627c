/* Preprocessed with -DHEADER=<name>. */
#if !__has_include(HEADER)
lacking
#endif
