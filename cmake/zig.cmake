# Compiles with the clang and libc++ of PyPI's ziglang: on Windows, and from one system for another.
# Always for a named target, because zig would otherwise compile for this machine's own CPU.
set(ZIG_TARGET x86_64-windows-gnu CACHE STRING "What zig compiles for")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES Python_EXECUTABLE ZIG_TARGET)

execute_process(COMMAND ${Python_EXECUTABLE} -X utf8 -c "import ziglang; print(*ziglang.__path__)"
                OUTPUT_VARIABLE zig_folder OUTPUT_STRIP_TRAILING_WHITESPACE ENCODING UTF-8
                COMMAND_ERROR_IS_FATAL ANY)
find_program(ZIG zig PATHS "${zig_folder}" NO_DEFAULT_PATH REQUIRED)
set(CMAKE_CXX_COMPILER "${ZIG}" c++ -target ${ZIG_TARGET})
set(CMAKE_CXX_FLAGS_INIT -g0)  # zig adds debug information unless told
set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
