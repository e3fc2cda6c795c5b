cmake_minimum_required(VERSION 3.20)
project(fisherkit LANGUAGES CXX)

set(FISHERKIT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(FISHERKIT_TEST_BINDINGS "Add _core.linalg, through which tests/linalg calls the kernels" OFF)

# Compiling files together parses and instantiates Eigen and pybind11 once for each group. Names in
# anonymous namespaces must therefore be unique within a group.
option(CMAKE_UNITY_BUILD "Compile each group of files as one translation unit" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(MSVC)
  message(FATAL_ERROR "MSVC cannot compile fisherkit. Install it with pip, which fetches clang.")
endif()

if(APPLE AND ZIG)
  set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -shared)  # zig's linker makes no bundles
endif()

if(CMAKE_CROSSCOMPILING)
  # The target's Python cannot run here. The caller names its headers, and this machine's Python.
  find_package(Python REQUIRED COMPONENTS Development.Module)
  add_library(Python::NumPy INTERFACE IMPORTED)
  target_include_directories(Python::NumPy INTERFACE ${Python_NumPy_INCLUDE_DIR})
  set(PYBIND11_USE_CROSSCOMPILING ON)
else()
  find_package(Python 3.15 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
endif()
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)
execute_process(COMMAND ${Python_EXECUTABLE} -m cmeel cmake OUTPUT_VARIABLE eigen_prefix
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(Eigen3 CONFIG REQUIRED HINTS ${eigen_prefix} NO_DEFAULT_PATH)

# g++ mistakes the files of a unity build for headers, hence -Wno-subobject-linkage.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
# -fopenmp-simd honours `#pragma omp simd` and links no OpenMP runtime. The -fno flags let loops
# with comparisons and square roots vectorise; unlike -ffast-math, they change no result.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fopenmp-simd -ffp-contract=off
                    -fno-math-errno -fno-trapping-math)
if(FISHERKIT_SANITIZE)
  add_compile_options(-fsanitize=${FISHERKIT_SANITIZE} -fno-sanitize-recover=all -O1 -g1 -UNDEBUG)
  add_link_options(-fsanitize=${FISHERKIT_SANITIZE})
endif()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/core/*.cpp)
add_library(fisherkit_core OBJECT ${core_sources})
target_include_directories(fisherkit_core PUBLIC cpp/core)
target_compile_definitions(fisherkit_core PUBLIC EIGEN_MPL2_ONLY)
target_link_libraries(fisherkit_core PUBLIC Eigen3::Eigen Threads::Threads)
set_target_properties(fisherkit_core PROPERTIES UNITY_BUILD_MODE GROUP)
set_source_files_properties(${core_sources} PROPERTIES UNITY_GROUP scores)
list(FILTER core_sources INCLUDE REGEX "/core/(linalg|statistics|plda|lda|calibration)/[^/]+$")
set_source_files_properties(${core_sources} PROPERTIES UNITY_GROUP models)

file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${binding_sources})
set_target_properties(_core PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(_core PRIVATE cpp/bindings)
target_compile_options(_core PRIVATE -O2)  # the numerical loops are all in the core
target_link_libraries(_core PRIVATE fisherkit_core Python::NumPy)
if(FISHERKIT_TEST_BINDINGS)
  target_sources(_core PRIVATE tests/linalg/bindings.cpp)
  target_compile_definitions(_core PRIVATE FISHERKIT_TEST_BINDINGS)
endif()

install(TARGETS _core LIBRARY DESTINATION fisherkit)
