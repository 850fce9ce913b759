# One program, so that GoogleTest's headers are compiled once.
forebay_test(adapters_test SOURCES allocator_test.cpp DEPS forebay Threads::Threads)

# forebay_adapter_tests(LIBRARY SOURCE...)
function(forebay_adapter_tests library)
  if(TARGET forebay_with_${library})
    target_sources(adapters_test PRIVATE ${ARGN})
    target_link_libraries(adapters_test PRIVATE forebay_with_${library})
  else()
    add_test(NAME Adapters.${library}
             COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${FOREBAY_WITHOUT_${library}}")
    set_tests_properties(Adapters.${library} PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  endif()
endfunction()

forebay_adapter_tests(cccl cccl_test.cpp thrust_test.cpp)
forebay_adapter_tests(jemalloc jemalloc_test.cpp)
