/* OpenSSL 4 dropped these functions, and also the macros by which older releases of CPython learn of that. */
#include <openssl/opensslv.h>

#if OPENSSL_VERSION_MAJOR >= 4
#define OPENSSL_NO_SSL3
#define OPENSSL_NO_SSL3_METHOD
#define OPENSSL_NO_TLS1_METHOD
#define OPENSSL_NO_TLS1_1_METHOD
#define OPENSSL_NO_TLS1_2_METHOD
#endif
