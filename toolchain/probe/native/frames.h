/* Python's frames, in each version's private layout. VALUES is a frame's stack of values; from 3.14, a word there has
   flags in its two lowest bits, and none for a counted reference. Include this first. */
#define Py_BUILD_CORE_MODULE
#include "code.h"

#if PY_VERSION_HEX < 0x030b0000
#include <frameobject.h>
typedef PyFrameObject Frame;
#define TOP(thread) ((thread)->frame)
#define CALLER(frame) ((frame)->f_back)
#define HIDDEN(frame) 0
#define OFFSET(frame) ((frame)->f_lasti * 2)
#define NAME(code) ((code)->co_name)
#define VALUES(frame) ((uintptr_t *)(frame)->f_valuestack)
#define FRAME_IN(object) ((Frame *)(object))
#define POSITION(frame) ((uintptr_t)(frame)->f_code + (frame)->f_lasti)
#else
#include <internal/pycore_frame.h>
#if PY_VERSION_HEX >= 0x030e0000
#include <internal/pycore_interpframe.h>
#endif
typedef _PyInterpreterFrame Frame;
#define CALLER(frame) ((frame)->previous)
#define HIDDEN(frame) _PyFrame_IsIncomplete(frame)
#define OFFSET(frame) (_PyInterpreterFrame_LASTI(frame) * 2)
#define NAME(code) ((code)->co_qualname)
#define VALUES(frame) ((uintptr_t *)(frame)->localsplus + CODE(frame)->co_nlocalsplus)
#define FRAME_IN(object) (((PyFrameObject *)(object))->f_frame)
#if PY_VERSION_HEX < 0x030d0000
#define TOP(thread) ((thread)->cframe->current_frame)
#define POSITION(frame) ((uintptr_t)(frame)->prev_instr)
#else
#define TOP(thread) ((thread)->current_frame)
#define POSITION(frame) ((uintptr_t)(frame)->instr_ptr)
#endif
#endif
#if PY_VERSION_HEX < 0x030d0000
#define CODE(frame) ((frame)->f_code)
#else
#define CODE(frame) _PyFrame_GetCode(frame)
#endif
