# Needs Clang and a static runtime. `make sanitized` has the flags.
add_executable(edgeling-fuzz files.cpp generations.cpp mutator.cpp task_steps.cpp tokenizers.cpp
                             ../runner/agreement.cpp ../runner/bundle.cpp)
set_target_properties(edgeling-fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(edgeling-fuzz PRIVATE edgeling)
target_link_options(edgeling-fuzz PRIVATE -fsanitize=fuzzer -Wl,--wrap=clock_gettime)

# Microkernels take minutes to instrument once they are unrolled. Those left out share their source with the others.
get_property(targets DIRECTORY .. PROPERTY BUILDSYSTEM_TARGETS)
list(FILTER targets INCLUDE REGEX "^(float|integer)_")
foreach(table ${targets})
  target_compile_options(${table} PRIVATE -O0 -fno-sanitize=fuzzer-no-link)
  if(table MATCHES "avx512|vnni")
    target_compile_options(${table} PRIVATE -g0 -fno-sanitize=all)
  endif()
endforeach()
