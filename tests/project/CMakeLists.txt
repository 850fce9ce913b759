find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(here ${CMAKE_CURRENT_SOURCE_DIR})

forebay_test(forebay_project_test SOURCES wrapper_test.cpp DEPS forebay)

add_executable(forebay_c99_test c99_test.c)
forebay_configure_target(forebay_c99_test)
target_link_libraries(forebay_c99_test PRIVATE forebay)
target_compile_options(forebay_c99_test PRIVATE -pedantic-errors -Werror=strict-prototypes)
set_target_properties(forebay_c99_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_test(NAME Headers.WorkFromPedanticC99 COMMAND forebay_c99_test)

add_test(NAME Includes.RunDownward
         COMMAND Python3::Interpreter ${here}/include_direction.py ${PROJECT_SOURCE_DIR})
add_test(NAME Includes.CheckFailsOnEachKindOfViolation
         COMMAND Python3::Interpreter ${here}/include_direction_test.py)
add_test(NAME Manual.LinksResolve COMMAND Python3::Interpreter ${here}/links_test.py)

# The rest is about the library as it ships; a sanitized one needs its sanitizer's runtime.
if(FOREBAY_SANITIZE)
  return()
endif()

function(forebay_script_test name script)
  add_test(NAME ${name} COMMAND ${here}/${script} ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900
    ENVIRONMENT "CMAKE=${CMAKE_COMMAND};CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER}")
endfunction()

forebay_script_test(Library.ExportsExactlyWhatTheHeadersDeclare
                    library_test.sh exports $<TARGET_FILE:forebay>)
forebay_script_test(Library.LinksNoGpuLibraryNoJemallocAndNoFlags
                    library_test.sh dependencies $<TARGET_FILE:forebay>)

if(TARGET forebay_cli)
  forebay_script_test(Package.InstalledCommandFindsItsLibrary
                      consumer_test.sh command ${PROJECT_BINARY_DIR})
endif()
forebay_script_test(Manual.GuidesMatchTheirExamples guides_test.py ${PROJECT_BINARY_DIR})
forebay_script_test(Package.WorksWithFindPackage consumer_test.sh find_package ${PROJECT_BINARY_DIR})
forebay_script_test(Package.WorksWithPkgConfig consumer_test.sh pkg_config ${PROJECT_BINARY_DIR})
forebay_script_test(Package.WorksWithFetchContent
                    consumer_test.sh fetch_content ${PROJECT_BINARY_DIR})
# It builds the library again, so it starts first.
set_tests_properties(Package.WorksWithFetchContent PROPERTIES LABELS slow COST 1000)
