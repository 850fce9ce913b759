add_library(forebay_rig OBJECT rig.cpp)
forebay_configure_target(forebay_rig)
target_link_libraries(forebay_rig PRIVATE forebay_allocator GTest::gmock)

forebay_test(allocator_test
  SOURCES api_test.cpp failure_test.cpp fit_test.cpp growth_test.cpp many_streams_test.cpp
          out_of_memory_test.cpp placement_test.cpp pool_property_test.cpp process_test.cpp
          promise_test.cpp stream_order_test.cpp views_test.cpp
  DEPS forebay_allocator forebay_rig
  UNTHREADED *.AgreesWithAModel* DriverFailure.* ViewBudget.* Placement.* ManyStreams.*)

forebay_test(overflow_test SOURCES overflow_test.cpp DEPS forebay_allocator forebay_rig
  UNTHREADED Overflow.* Healing.* Moving.*)

forebay_test(locks_test SOURCES locks_test.cpp parts/base_test.cpp
  DEPS forebay_allocator forebay_rig)

forebay_test(job_parts_test SOURCES parts/jobs_test.cpp DEPS forebay_allocator)

# The sanitizers bring their own operator new.
if(NOT FOREBAY_SANITIZE)
  forebay_test(warm_path_test SOURCES warm_path_test.cpp DEPS forebay_allocator forebay_rig)
endif()

forebay_test(cpu_test SOURCES cpu_test.cpp DEPS forebay UNTHREADED Cpu.The* Cpu.Settings* Cpu.Grow*)

add_subdirectory(parts)
