cmake_minimum_required(VERSION 3.25)
project(knap VERSION 0.1.0 LANGUAGES C)

option(KNAP_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(KNAP_WERROR "Treat warnings as errors" OFF)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(CCACHE ccache)
if(CCACHE)
    set(CMAKE_C_COMPILER_LAUNCHER ${CCACHE})
endif()

# Assertions state invariants and stay on in every build, so CMake's build types are not used.
add_compile_definitions(_GNU_SOURCE KNAP_VERSION="${PROJECT_VERSION}")
add_compile_options(-g -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wvla
                    -fstack-protector-strong -ffunction-sections -fdata-sections)
add_link_options(-Wl,--as-needed,--gc-sections,-z,relro,-z,now)
if(KNAP_WERROR)
    add_compile_options(-Werror)
endif()
if(KNAP_SANITIZE)
    # Reports need only line numbers, and -g1 builds faster.
    add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
else()
    add_compile_options(-O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(DEPS REQUIRED IMPORTED_TARGET
    jansson libarchive libcap libcares libcurl libmnl libnftables libnghttp2 libseccomp libuv openssl
    rdkafka sqlite3 yaml-0.1)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/cli/main\\.c$")
add_library(knap_core STATIC ${sources})
target_include_directories(knap_core PUBLIC src)
target_compile_options(knap_core PRIVATE -Wmissing-prototypes)
target_link_libraries(knap_core PUBLIC PkgConfig::DEPS Threads::Threads m)

file(GLOB page CONFIGURE_DEPENDS src/console/page/*)
set_source_files_properties(src/console/files.c PROPERTIES OBJECT_DEPENDS "${page}")

add_executable(knap src/cli/main.c)
# Whole, so that a name which is defined twice fails the link.
target_link_libraries(knap "$<LINK_LIBRARY:WHOLE_ARCHIVE,knap_core>")

add_executable(lone_gateway EXCLUDE_FROM_ALL bench/lone_gateway.c)
target_link_libraries(lone_gateway knap_core)

add_subdirectory(tests/unit EXCLUDE_FROM_ALL)
