int c_add(int left, int right) {
    return left + right; /* the fault */
}

int c_item(const int *numbers, int index) {
    return numbers[index]; /* the fault */
}
