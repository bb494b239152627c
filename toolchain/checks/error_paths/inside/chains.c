/* Finds the project's frames between a point inside a call and the Python code that is running. */
#include "error_paths.h"

#include <unwind.h>

enum { MOST_STEPS = 128, KNOWN_DEAD_ENDS = 1 << 12 };
typedef enum { GO_ON, ENDED, FOREIGN } Step;

static Range deallocator;
static uint64_t dead_ends[KNOWN_DEAD_ENDS];

static inline Step step(CallChain *chain, uintptr_t address) {
    Owner owner = owner_of(address);
    if (owner == PROBE_CODE || (owner == INTERPRETER_CODE && chain->depth)) return GO_ON;
    if (owner == EVALUATOR_CODE || (owner != PROJECT_CODE && chain->depth)) return ENDED;
    if (owner != PROJECT_CODE) {
        chain->callee = address;
        if (owner != INTERPRETER_CODE) return FOREIGN;
        if (!deallocator.start) deallocator = code_of_function(_Py_Dealloc);
        return range_holds(deallocator, address) ? ENDED : GO_ON; /* no caller hears of a finalizer's error */
    }
    for (int i = 0; i < chain->depth; i++)
        if (chain->returns[i] == address) return ENDED; /* deeper recursion makes no new site */
    const Module *module = project_module_at(address);
    chain->identity = mixed(chain->identity, module->name_hash + address - module->code.start);
    chain->returns[chain->depth++] = address;
    return chain->depth == MOST_SITE_FRAMES ? ENDED : GO_ON;
}

static _Unwind_Reason_Code unwind_step(struct _Unwind_Context *context, void *chain) {
    return step(chain, _Unwind_GetIP(context)) == ENDED ? _URC_END_OF_STACK : _URC_NO_REASON;
}

/* A wheel such as NumPy's has no frame pointers. Unwinding is slow, so a place that led nowhere is remembered. */
static int find_by_unwinding(CallChain *chain, NativeFrame *frame) {
    uint64_t place = mixed(frame->saved, (uintptr_t)frame), *known = &dead_ends[place % KNOWN_DEAD_ENDS];
    if (*known == place) return 0;
    _Unwind_Backtrace(unwind_step, chain);
    if (!chain->depth) *known = place;
    return chain->depth;
}

int find_chain(CallChain *chain, NativeFrame *frame) {
    chain->identity = chain->callee = chain->depth = 0;
    for (int i = 0; i < MOST_STEPS && frame && !import_depth; i++, frame = caller_of(frame)) {
        if (!chain->depth) chain->callee_end = end_of_frame(frame);
        Step outcome = step(chain, return_address(frame));
        if (outcome == FOREIGN) return find_by_unwinding(chain, frame);
        if (outcome == ENDED) break;
    }
    return chain->depth;
}
