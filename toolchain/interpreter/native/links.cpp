/* Links only where the C++ library and the sanitizer runtimes are installed. */
int main() { delete new int; }
