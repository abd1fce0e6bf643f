# Needs Clang and a static runtime. `make sanitized` has the flags.
add_executable(edgeling-fuzz files.cpp mutator.cpp ../runner/agreement.cpp ../runner/bundle.cpp)
set_target_properties(edgeling-fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(edgeling-fuzz PRIVATE edgeling)
target_link_options(edgeling-fuzz PRIVATE -fsanitize=fuzzer -Wl,--wrap=clock_gettime)

# Unrolled microkernels take minutes to instrument. Those for AVX-512 share their source with the others.
foreach(table float_avx512 integer_avx512 integer_avx512_vnni integer_avx2_vnni)
  if(TARGET ${table})
    target_compile_options(${table} PRIVATE -O0 -g0 -fno-sanitize=all)
  endif()
endforeach()
