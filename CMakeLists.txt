cmake_minimum_required(VERSION 3.22)
project(cairn VERSION 1.0.0 DESCRIPTION "Heap and CPU profiler for Linux" LANGUAGES C ASM)

include(CheckCSourceCompiles)
include(GNUInstallDirs)

set(CAIRN_VARIANT "" CACHE STRING "Instrument the engine: asan, tsan or fuzz")
option(CAIRN_TESTS "Offer the unit tests as targets" OFF)
option(CAIRN_WERROR "Treat warnings as errors" ${CAIRN_TESTS})

check_c_source_compiles("
#include <features.h>
#if !defined(__linux__) || !defined(__x86_64__) || !__GLIBC_PREREQ(2, 35)
#error unsupported
#endif
int main(void) { return 0; }" CAIRN_PLATFORM_SUPPORTED)
if(NOT CAIRN_PLATFORM_SUPPORTED)
  message(FATAL_ERROR "cairn needs Linux on x86-64 and glibc 2.35 or later.")
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2 -g)
endif()
add_compile_options(-Wall -Wextra -Wshadow -Wvla "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/="
                    $<$<BOOL:${CAIRN_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)
include_directories(src include)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ENGINE_LIBRARIES REQUIRED IMPORTED_TARGET
                  libdw libelf libprotobuf-c zlib libzstd liblzma)
find_library(LIBIBERTY iberty REQUIRED)
find_program(PROTOC_C protoc-c REQUIRED)

# Protobuf messages.
set(GENERATED ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${GENERATED})
file(GLOB protos CONFIGURE_DEPENDS proto/*.proto)
foreach(proto ${protos})
  get_filename_component(name ${proto} NAME_WE)
  add_custom_command(OUTPUT ${GENERATED}/${name}.pb-c.c ${GENERATED}/${name}.pb-c.h
                     COMMAND ${PROTOC_C} -I${PROJECT_SOURCE_DIR}/proto --c_out=${GENERATED} ${proto}
                     DEPENDS ${protos} VERBATIM)
  list(APPEND proto_sources ${GENERATED}/${name}.pb-c.c)
endforeach()
add_custom_target(protos DEPENDS ${proto_sources})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/*.c src/*.S)
set(client_only "^src/client/|^src/arch/.*/client_")
set(engine_sources ${sources})
list(FILTER engine_sources EXCLUDE REGEX "${client_only}|^src/cli/")
set(client_sources ${sources})
list(FILTER client_sources INCLUDE REGEX "${client_only}|^src/wire/|^src/arch/")
set(cli_sources ${sources})
list(FILTER cli_sources INCLUDE REGEX "^src/cli/")

# The engine: all that runs outside the profiled program.
add_library(engine STATIC ${engine_sources} ${proto_sources})
add_dependencies(engine protos)
target_include_directories(engine SYSTEM PUBLIC ${GENERATED})
target_compile_definitions(engine PUBLIC CAIRN_VERSION="${PROJECT_VERSION}")
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(src/recording/client_library.c PROPERTIES
                            COMPILE_DEFINITIONS CAIRN_BIN_TO_LIB="${bin_to_lib}")
target_link_libraries(engine PUBLIC PkgConfig::ENGINE_LIBRARIES ${LIBIBERTY} Threads::Threads m)

if(CAIRN_VARIANT STREQUAL "asan")
  set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all)
elseif(CAIRN_VARIANT STREQUAL "tsan")
  set(sanitize -fsanitize=thread)
elseif(CAIRN_VARIANT STREQUAL "fuzz")
  set(sanitize -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
elseif(CAIRN_VARIANT)
  message(FATAL_ERROR "CAIRN_VARIANT is '${CAIRN_VARIANT}'; use asan, tsan or fuzz.")
endif()
if(sanitize)
  target_compile_options(engine PUBLIC ${sanitize} -O1 -fno-omit-frame-pointer)
  target_link_options(engine PUBLIC ${sanitize})
endif()

# The client is never instrumented: it runs inside programs that are not.
if(client_sources)
  add_library(client SHARED ${client_sources})
  set_target_properties(client PROPERTIES OUTPUT_NAME cairn C_VISIBILITY_PRESET hidden)
endif()

if(cli_sources)
  add_executable(cairn ${cli_sources})
  target_link_libraries(cairn PRIVATE engine)
  if(TARGET client)
    add_dependencies(cairn client)
  endif()
endif()

file(GLOB fragments CONFIGURE_DEPENDS cmake/*.cmake)
foreach(fragment ${fragments})
  include(${fragment})
endforeach()
