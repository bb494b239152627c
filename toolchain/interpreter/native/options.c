/* Run with help=1 to list a runtime's options. gcc's UBSan reads them only once it has something to report. */
int main(int count, char **words) { return 0 * (1 << (count + 40)); }
