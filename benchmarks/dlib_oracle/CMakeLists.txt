# Needs Debian's libdlib-dev and libopenblas-dev. Never part of the fisherkit wheel.
cmake_minimum_required(VERSION 3.20)
project(dlib_oracle LANGUAGES CXX)

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
find_library(DLIB dlib REQUIRED)
find_library(OPENBLAS openblas REQUIRED)

pybind11_add_module(dlib_oracle NO_EXTRAS dlib_oracle.cpp)
target_compile_features(dlib_oracle PRIVATE cxx_std_17)
target_compile_options(dlib_oracle PRIVATE -O3 -march=native)
target_link_libraries(dlib_oracle PRIVATE ${OPENBLAS} ${DLIB})
install(TARGETS dlib_oracle DESTINATION .)
