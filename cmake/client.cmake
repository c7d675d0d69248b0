# libcairn.so is loaded into other people's programs.
#   -z now       no lazy binding, which would run the loader inside malloc or a signal handler
#   -z nodelete  hooks and fork handlers point into it for good
#   -Bsymbolic   the address of a hook is the hook, whoever else defines the name
# It exports what is marked EXPORT, and links nothing but libc.
target_compile_options(client PRIVATE -ffunction-sections -fdata-sections -fno-plt
                       -fno-stack-protector -fasynchronous-unwind-tables -U_FORTIFY_SOURCE)
target_link_options(client PRIVATE
                    "LINKER:-z,now,-z,relro,-z,nodelete,-z,defs,-z,noexecstack,-z,noseparate-code"
                    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/client.map"
                    "LINKER:-Bsymbolic-functions,--gc-sections,--as-needed,--build-id")

# The layout only saves time, so a linker that cannot follow it does without.
include(CheckLinkerFlag)
set(layout "LINKER:-T,${PROJECT_SOURCE_DIR}/cmake/client.ld")
check_linker_flag(C "${layout}" LINKER_TAKES_CLIENT_LAYOUT)
if(LINKER_TAKES_CLIENT_LAYOUT)
  target_link_options(client PRIVATE "${layout}")
endif()

# Unit tests of the client's parts link those parts alone.
function(add_client_test_sources test)
  if(TARGET ${test})
    target_sources(${test} PRIVATE ${ARGN})
  endif()
endfunction()
cmake_language(DEFER CALL add_client_test_sources test_sampler
               src/client/sampler.c src/client/state.c)
cmake_language(DEFER CALL add_client_test_sources test_bitmap_threads
               src/client/bitmap.c src/client/state.c)
