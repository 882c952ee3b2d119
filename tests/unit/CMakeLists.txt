# tests/unit/FOLDER/NAME_test.c becomes the program FOLDER_NAME_test. Every other C file here is
# support code that any of them may use.
pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(NOT CMOCKA_FOUND)
    return()
endif()

file(GLOB_RECURSE support CONFIGURE_DEPENDS *.c)
set(tests ${support})
list(FILTER tests INCLUDE REGEX "_test\\.c$")
list(FILTER support EXCLUDE REGEX "_test\\.c$")

add_library(unit_support STATIC ${support})
target_include_directories(unit_support PUBLIC .)
target_compile_definitions(unit_support PUBLIC KNAP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(unit_support PUBLIC -Wno-unused-parameter -Wno-missing-field-initializers)
target_link_libraries(unit_support PUBLIC knap_core PkgConfig::CMOCKA)

# Linking this many programs takes minutes with the usual linker.
find_program(MOLD mold)
if(MOLD)
    target_link_options(unit_support PUBLIC -fuse-ld=mold)
endif()

add_custom_target(unit)
foreach(source ${tests})
    file(RELATIVE_PATH name ${CMAKE_CURRENT_SOURCE_DIR} ${source})
    string(REGEX REPLACE "\\.c$" "" name ${name})
    string(REPLACE "/" "_" name ${name})
    add_executable(${name} ${source})
    target_link_libraries(${name} unit_support)
    add_dependencies(unit ${name})
endforeach()

# What simulation/chaos.c and simulation/cast.c stand in for.
foreach(function clock_mono_ns getrandom feed_post plane_put_topic plane_remove_topic
        plane_each_topic plane_read_topic plane_read_subscriber plane_watch)
    target_link_options(simulation_faults_test PRIVATE -Wl,--wrap=${function})
endforeach()
