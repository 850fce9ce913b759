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

# Only so does jemalloc ask to join extents of different blocks, and to give whole ones back.
if(TARGET forebay_with_jemalloc)
  add_test(NAME Jemalloc.WithoutRetaining COMMAND adapters_test --gtest_filter=Jemalloc.*)
  set_tests_properties(Jemalloc.WithoutRetaining PROPERTIES ENVIRONMENT MALLOC_CONF=retain:false)
endif()
