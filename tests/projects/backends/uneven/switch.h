/* As a coroutine library has it. */
#ifdef __x86_64__
#define MOVE_STACK(distance) __asm__ volatile("addq %0, %%rsp" : : "r"(distance))
#else
#define MOVE_STACK(distance) __asm__ volatile("add sp, sp, %0" : : "r"(distance))
#endif
