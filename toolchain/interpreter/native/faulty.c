/* For `sanenv doctor`: leaks, and with an argument overflows. */
#include <stdlib.h>

char *volatile block;

int main(int count, char **words) {
    for (int i = 0; i < 8; i++) block = malloc(8);
    return count > 1 ? block[8] : 0;
}
