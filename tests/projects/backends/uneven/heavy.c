#include <stdlib.h>

int heavy(int index, int added) {
    int *numbers = calloc(4, sizeof(int));
    numbers[0] = 1;
    int sum = numbers[index] + added;
    free(numbers);
    return sum;
}
