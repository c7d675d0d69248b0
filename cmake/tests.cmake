# Unit tests and fuzz targets. Each is a target of its own name, outside the default build.
if(NOT CAIRN_TESTS)
  return()
endif()

pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
add_custom_target(unit-tests)
add_custom_target(thread-tests)
add_custom_target(fuzz-targets)

function(add_test_program name source group)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE engine ${ARGN})
  target_include_directories(${name} PRIVATE tests)
  target_compile_definitions(${name} PRIVATE CAIRN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(${group} ${name})
endfunction()

file(GLOB unit_tests CONFIGURE_DEPENDS tests/unit/test_*.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_test_program(${name} ${source} unit-tests PkgConfig::CMOCKA)
  if(name MATCHES "_threads")
    add_dependencies(thread-tests ${name})
  endif()
endforeach()

# Declared in every variant, so that the linter knows their flags; only the fuzz variant links them.
file(GLOB fuzz_targets CONFIGURE_DEPENDS tests/fuzz/fuzz_*.c)
foreach(source ${fuzz_targets})
  get_filename_component(name ${source} NAME_WE)
  add_test_program(${name} ${source} fuzz-targets -fsanitize=fuzzer)
endforeach()
