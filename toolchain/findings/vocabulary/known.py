"""The names by which the sanitizers, the system, CPython and binding libraries are recognised."""

from __future__ import annotations

import re


def _any(words: str, before: str = "", after: str = "") -> re.Pattern[str]:
    return re.compile(f"{before}(?:{'|'.join(words.split())}){after}")


SANITIZER_FUNCTION = _any(
    r"""
    _{2,3}interceptor_ __(?:a|l|t|m|ub|hwa)san __sanitizer __interception asan\.module_ [atm]san_thread_start
    wrap_(?:malloc|calloc|realloc|free|mem(?:cpy|move|set|cmp)|str(?:len|n?cpy|n?cmp|dup)|_Z\w+)$
    (?:printf|scanf)_common$ MemcmpInterceptorCommon$ operator\ (?:new|delete)\b(?!.*::)
""".replace(r"\ ", r"\s")
)
SANITIZER_MODULE = _any(r"lib(?:a|l|t|ub|hwa)san[.-] (?:lib)?clang_rt\. librustc.*_rt\. libsanitizers?[_.-]")
SANITIZER_FILE = re.compile(
    r"(?:^|/)(?:libsanitizer|compiler-rt[^/]*|sanitizer_common)/"
    r"|(?:^|/)(?:(?:a|l|t|m|ub)san_(?:interceptors|malloc|new_delete|rtl|allocator|report|stack|thread|handlers"
    r"|diag|interface|globals|poisoning)|sanitizer_(?:common|allocator|termination|posix))\w*\.\w+$"
)

SYSTEM_MODULE = _any(
    r"""
    lib(?:c|m|dl|rt|pthread|util|gcc_s|stdc\+\+|c\+\+|c\+\+abi|unwind|ffi|gomp|omp|objc|dyld|dispatch)[.-]
    ld-(?:linux|musl|\d) ld\.so ld64\.so linux-vdso libsystem_ libSystem\. dyld$ \[ libstd-[0-9a-f]+\.
    (?i:ntdll|kernel32|kernelbase|ucrtbased?|vcruntime\w+|msvc[pr]\w+)\.(?i:dll)
    """
)
SYSTEM_HEADER = re.compile(
    r"/include/(?:[\w.-]+/)?c\+\+/|/usr/include/(?:[\w-]+/)?(?:bits|sys)/|/usr/include/(?:string|stdio|stdlib)\.h"
    r"|/lib(?:64)?/(?:gcc|clang)/.{0,80}/include/|^/rustc/|(?:^|/)library/(?:core|std|alloc)/src/"
    r"|(?:^|/)(?:libstdc\+\+-v3|libcxx|libcxxabi|libgcc)/|/VC/Tools/MSVC/|/vctools/crt/"
    r"|(?:^|/)(?:string|stdio2?|strings)_fortified\.h$"
)
LIBC_SOURCE = re.compile(
    r"(?:^|/)(?:sysdeps|glibc(?:-[\w.]+)?|csu|nptl|libio|stdio-common|dlfcn)/|(?:^|/)elf/(?:dl-|rtld)"
    r"|^(?:\./)?(?:stdlib/(?:abort|exit|msort|qsort)|assert/assert|malloc/malloc|string/str\w+)\.c$"
)
SYSTEM_FUNCTION = _any(r"""
    __libc_ __GI_ _dl_ __cxa_ __cxx_global _Unwind_ __pthread_ _pthread_ ffi_call _sigtramp$ __assert_
    __(?:mem|str|wcs)\w+_(?:avx|sse|ssse|evex|erms|chk) _platform_ (?:_start|start_thread|thread_start|clone3?)$
""")
LIBC_FUNCTIONS = frozenset(
    """
    malloc calloc realloc reallocarray free cfree posix_memalign aligned_alloc memalign valloc pvalloc
    malloc_usable_size memcpy memmove memset memcmp bcmp memchr memrchr memmem bzero strlen strnlen strcpy
    strncpy stpcpy strcat strncat strcmp strncmp strcasecmp strncasecmp strchr strrchr strstr strspn strcspn
    strpbrk strtok strdup strndup strtol strtoll atoi atol wcslen wcsdup wcscpy index printf fprintf sprintf
    snprintf asprintf vprintf vfprintf vsprintf vsnprintf vasprintf sscanf puts fputs fgets getline getdelim
    fopen fclose fread fwrite read write pread pwrite pread64 pwrite64 open open64 close recv send qsort qsort_r
    bsearch mmap mmap64 munmap dlopen dlclose abort raise gsignal sleep usleep nanosleep realpath getenv setenv
    pthread_create pthread_join pthread_kill pthread_once pthread_mutex_init pthread_mutex_destroy
    pthread_mutex_lock pthread_mutex_trylock pthread_mutex_timedlock pthread_mutex_unlock pthread_cond_wait
    pthread_cond_timedwait pthread_cond_signal pthread_cond_broadcast pthread_cond_destroy pthread_rwlock_rdlock
    pthread_rwlock_wrlock pthread_rwlock_unlock pthread_spin_lock sem_wait sem_post
    """.split()  # noqa: SIM905
)
CXX_STANDARD = _any(
    r"std:: __gnu_cxx:: __gnu_debug:: __cxxabiv1:: _ZN?K?S[tasb] _ZNK?9__gnu_cxx __rust_ __rdl_"
)
RUST_STANDARD = _any(r"<?&?(?:core|std|alloc):: <[^:]{1,40}\sas\s(?:core|std|alloc):: __rust __rdl_")

PYTHON_MODULE = re.compile(
    r"(?:lib)?python(?:\d[\d.]*[a-z]{0,3})?(?:_d)?(?:\.(?:so|dylib|dll|exe).*)?$", re.I
)
PYTHON_HEADER = re.compile(
    r"(?i:/include/python\d[\w.]*/(?:cpython/|internal/)?\w+\.h$|python[\d.]*/include/(?:cpython/)?\w+\.h$)"
    r"|(?:^|\./)Include/(?:cpython/|internal/)?\w+\.h$|/Python\.framework/"
)
# A project may have a `Modules` or `Python` folder too: it counts at the top, or in a CPython tree.
PYTHON_SOURCE = re.compile(
    r"(?:^(?:\.\.?/)*|(?:^|/)(?:[Pp]ython-?\d[^/]*|cpython[^/]*)/(?:[^/]+/\.\./)?(?:\.\.?/)*)"
    r"(?:Objects|Python|Modules|Parser|Programs|Include)/(?:[\w-]+/){0,3}[\w.-]+\.[ch]$"
)
PYTHON_FILE_NAME = _any(
    r"""
    (?:bytes|bytearray|unicode|long|float|complex|list|tuple|dict|odict|set|type|descr|method|func|class|gen|frame
    |module|cell|code|iter|enum|range|slice|memory|weakref|bool|file)object
    obmalloc ceval ceval_gil generated_cases\.c bltinmodule pythonrun pylifecycle pystate gcmodule getargs
    modsupport importdl dynload_shlib typeslots structseq sysmodule _threadmodule thread_pthread pycore_\w+
    gc_free_threading unicodeobject\.c callproc
    """,
    after=r"\.[ch]",
)
PYTHON_PLAIN_FILE_NAME = _any(
    "call abstract object main import errors gc marshal capsule exceptions python thread refcount context",
    after=r"\.[ch]",
)
PYTHON_INLINE = _any(r"""
    _?Py_(?:X?(?:INC|DEC)REF|X?NewRef|TYPE|SIZE|REFCNT|IS_TYPE|SET_\w+|IsImmortal|Dealloc)$
    Py(?:Bytes|ByteArray|Unicode|List|Tuple|Float|Dict|Cell)_[A-Z_]+$ _?PyObject_TypeCheck$ PyType_HasFeature$
""")
PYTHON_FUNCTION = _any(r"""
    _Py _?Py_ pymain_ method_vectorcall cfunction_ slot_(?:tp|nb|sq|mp)_ subtype_ builtin_ object_ type_call$
    Py(?:Object|Mem|Eval|Unicode|Bytes|ByteArray|Long|Float|List|Tuple|Dict|Set|Type|Module|Import|Err|Number
    |Sequence|Mapping|Iter|Run|Arg|Vectorcall|CFunction|Capsule|Buffer|Thread|GILState|Marshal|GC)_
    gc_ call_function$ function_ run_(?:mod|eval) import_ pythread_ thread_run$
""")
ALLOCATOR = _any(r"""
    _?Py(?:Mem|Object)_(?:Debug)?(?:Raw)?(?:Malloc|Calloc|Realloc|Alloc|Free) _?PyObject_(?:GC_)?(?:New|Resize)
    _?PyType_(?:GenericAlloc|AllocNoTrack) gc_alloc$ tracemalloc_ pymalloc_
""")

GLUE_FUNCTION = _any(r"""
    pybind11:: nanobind:: boost::python:: <?pyo3(?:_ffi)?:: cppy:: __Pyx _ZNK?8(?:pybind11|nanobind) SWIG_ SwigPy
    __pyx_(?:convert_|memoryview|array_|MemviewEnum|buffmt) pybind11_(?:object|meta)_ <[^:]{1,40}\sas\spyo3::
""")
# A project writes its own conversions into the binding library's namespace.
TYPE_CASTER = re.compile(r"(?:pybind11|nanobind)::detail::type_caster::")
BINDING_FOLDER = re.compile(r"(?:^|/)(?:pybind11|nanobind)/")
GLUE_FILE = re.compile(
    r"/include/(?:pybind11|nanobind|boost/python)/|/nanobind/src/|/pyo3(?:-ffi)?-\d[^/]*/src/"
    r"|/git/checkouts/pyo3-[0-9a-f]+/|/vendor/pyo3(?:-ffi)?/src/"
)
# What PyO3's macros write into the project's crate, around its functions. `__pyfunction_NAME` is left out:
# it names the function whose arguments or result were being converted.
GLUE_IN_CRATE = re.compile(r"::(?:_PYO3_DEF|INTRINSIC_ITEMS|py_methods::ITEMS)::")
CRATE_FILE = re.compile(r"/registry/src/[^/]+-[0-9a-f]{16}/|/git/checkouts/[^/]+-[0-9a-f]{16}/|^/rust/deps/")
# Where projects keep copies of other libraries. The group is the library's name.
VENDORED = re.compile(
    r"(?i)(?:^|/)(?:third[-_]?party|3rd[-_]?party|_?vendor(?:ed)?|extern(?:als?)?|_?deps|subprojects)/([^/.]+)"
)


def is_runtime(library: str) -> bool:
    """The sanitizers intercept these, or are these."""
    return any(names.match(library) for names in (SYSTEM_MODULE, SANITIZER_MODULE, PYTHON_MODULE))
