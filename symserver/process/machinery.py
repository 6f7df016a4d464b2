"""Names the functions that only report a crash, or only start a program.

Each pattern must match a whole name, without its parameters and template arguments.
"""

import re


def _any_of(*names: str) -> re.Pattern[str]:
    return re.compile("|".join(names))


# What runs above one of these is a signal's handler.
TRAMPOLINE = _any_of(
    r"__restore(_rt)?|__default_(rt_)?sa_restorer|__(kernel|vdso)_(rt_)?sigreturn",
    "<signal handler called>",
)

# A program calls these only once it has failed. So whatever they call in turn is machinery as well,
# even a hook of the program's own.
FAILURE = _any_of(
    r"(__GI_)?_*(abort|raise|gsignal|assert_fail(_base)?|assert_perror_fail|assert2?)",
    r"(__GI_)?__(libc_message(_impl)?|libc_fatal|fortify_fail|chk_fail|stack_chk_fail(_local)?)",
    r"malloc_printerr|g_assertion_message\w*",
    r"std::(terminate|rethrow_exception|__glibcxx_assert_fail|(__1::)?__throw_\w+)",
    r"__cxxabiv1::__terminate|__clang_call_terminate",
    r"(__cxxabiv1::)?__cxa_(throw|rethrow|call_terminate|pure_virtual)",
    r"(__rustc::)?rust_(begin_unwind|panic)|core::panicking::.*|std::process::abort",
    r"std::panicking::(begin_panic|rust_panic|panic_with_hook|panic_handler|default_hook).*",
    r"__[a-z]+san_report\w*|__[a-z]+san::Report\w+|__ubsan_handle_\w+|__msan_warning\w*",
    r"__sanitizer::(Die|Abort|CheckFailed)",
    r"google::LogMessage(Fatal)?::(Fail|~LogMessageFatal)",
    r"absl::.*::(~LogMessageFatal|LogMessage::(Die|Fail\w*))",
    r"llvm::(report_fatal_error|llvm_unreachable_internal)",
    r"panic|__warn|kasan_report",
)

# These are machinery only at the top of a stack. Further down they may be at ordinary work.
REPORTING = _any_of(
    TRAMPOLINE.pattern,
    r"(__GI_)?_*(pthread_kill\w*|t?g?kill|backtrace|libc_signal_restore_set)",
    r"_Unwind_\w+|__gxx_personality_v0|__gnu_cxx::__verbose_terminate_handler",
    r"__([a-z]+san|sanitizer)(_|::).*|_+interceptor_\w+",
    r"(std::)?backtrace(_rs)?::.*|std::sys(_common)?::backtrace::.*|std::panic::panic_any",
    r"core::(option|result)::(unwrap|expect)_failed|core::(slice|str|cell)::(index::)?(\w+_fail|panic_\w)\w*(::.*)?",
    r"core::(option::Option|result::Result)::(unwrap|expect)\w*",
    r"(google|absl)::.*(Failure(Signal)?Handler|DumpStackTrace\w*|GetStack\w+|LogMessage::.*)",
    r"llvm::sys::(PrintStackTrace|RunSignalHandlers)",
    r"_*dump_stack(_lvl)?|show_stack|dump_backtrace|warn_slowpath_\w+",
)

# These and their callers start a process or a thread, and change with the C library.
STARTUP = _any_of(
    r"_start|__libc_start_\w+|libc_start_main_stage2|__libc_init",
    r"start_thread|__pthread_start|(__GI_)?_*clone3?|asan_thread_start|__tsan_thread_start_func",
    r"__[a-z]+san::\w+Thread::ThreadStart|ret_from_fork(_asm)?",
    r"std::sys(_common)?::backtrace::__rust_begin_short_backtrace|std::rt::lang_start.*",
)

# A sanitizer's stand-in for `free` may be named just `free`, and is then known by its file.
SANITIZER_FILE = re.compile(r"/libsanitizer/|/compiler-rt/|/lib(clang_rt\.)?[a-z]+san[-.]")

# The files that hold such functions, for frames that have no name.
RUNTIME_LIBRARY = re.compile(r"(lib(c|pthread|gcc_s|stdc\+\+|c\+\+(abi)?|[a-z]+san)|ld-musl)[-.]")
