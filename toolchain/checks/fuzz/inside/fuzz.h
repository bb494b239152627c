/* What lies between libFuzzer and the project: edges.c gives it coverage, faults.c notices what went wrong, and
   calls.c makes the calls. A worker writes no report. It hands over the input, which is then confirmed alone. */
#pragma once
#include "probe.h"

enum { LONGEST_INPUT = 1 << 20, MOST_SIGNATURES = 4096, ROOM_FOR_INPUTS = 32 << 20 };

/* Why an input is handed over; events.py has the same numbers. */
typedef enum { NO_REASON, DIED, TOO_DEEP, REPORTED, LEAKED, HUNG, GAINED } Reason;
typedef struct { uint64_t signature; uint32_t reason, size; } Handed;

/* Memory that a worker shares with the process that forked it, so that it survives any death. */
typedef struct {
    uint64_t calls, deaths, gains;
    uint64_t signatures[MOST_SIGNATURES]; /* of the faults that are known already */
    uint32_t signature_count, used;
    int is_calling;
    Handed current; /* its reason is set by a worker that is dying */
    uint8_t input[LONGEST_INPUT], handed[ROOM_FOR_INPUTS];
    uint8_t edges[]; /* 0xff for each that has run */
} Shared;
extern Shared *shared;

static inline uint64_t mix(uint64_t hash, uint64_t value) { return (hash ^ value) * 0x100000001b3u + (hash >> 29); }

/* edges.c */
extern size_t edge_count;
extern int is_in_burst; /* during calls of which the engine is told nothing */
void *engine_function(const char *name);
int has_edges_beyond(const uint8_t *map);
void add_edges_to(uint8_t *map);
void add_counts_to(uint8_t *map);
void save_counters(uint8_t *copy);
void restore_counters(const uint8_t *copy); /* NULL clears them */
int is_own_code(const void *address);
uint64_t own_frames_signature(int depth);

/* small_blocks.c */
void use_small_blocks(void);

/* faults.c */
extern long live_blocks;
void count_malloc(const volatile void *block, size_t size);
void count_free(const volatile void *block);
void watch_for_faults(void);
void watch_this_fork(void);
void hand_over(Reason reason, uint64_t signature);
void note_death(int status);
void look_for_leak(long (*call)(void), int is_thorough);
PyObject *trace_of(long (*call)(void));
_Noreturn void end_worker(void);
