# forebay_adapter_example(NAME EXPECTED_OUTPUT [LIBRARY]). tests/adapters reports a missing library.
function(forebay_adapter_example name expected_output)
  list(TRANSFORM ARGN PREPEND forebay_with_ OUTPUT_VARIABLE library)
  if(NOT library OR TARGET "${library}")
    forebay_example(${name} ${name}.cpp "${expected_output}")
    target_link_libraries(forebay_example_${name} PRIVATE ${library})
    target_compile_options(forebay_example_${name} PRIVATE -O0)  # it would take longer than they run
  endif()
endfunction()

forebay_adapter_example(cccl_resource "100 workspaces from 8 MiB" cccl)
forebay_adapter_example(jemalloc_arena "10000 messages in [2-9] blocks" jemalloc)
forebay_adapter_example(pinned_vector "The device holds batch 8")
forebay_adapter_example(thrust_sort "Sorted from 1 to 100000 with [2-9] blocks" cccl)
