# An object library, so that tests can reach inside what libforebay.so hides.
add_library(forebay_allocator OBJECT
  base/call_stack.cpp base/nvtx.cpp base/tags.cpp
  fit/buddy.cpp fit/fit.cpp fit/holes.cpp
  order/branch.cpp order/captures.cpp order/events.cpp order/timeline.cpp
  backing/address_claims.cpp backing/address_ranges.cpp backing/chunks.cpp
  backing/coarse_pages.cpp backing/mappings.cpp backing/memory_driver.cpp
  backing/paged_backing.cpp backing/pages.cpp backing/relocation.cpp backing/saved_contents.cpp
  backing/upstream.cpp backing/views.cpp
  placement/placement.cpp placement/stitch.cpp placement/view_budget.cpp
  lanes/graph_ordered.cpp lanes/lane.cpp lanes/lane_list.cpp lanes/lanes.cpp lanes/reuse_rule.cpp
  lanes/slab.cpp
  cache/accounts.cpp cache/free_space.cpp cache/hole_collector.cpp cache/run_finder.cpp
  cache/slabs.cpp
  reuse/background_wait.cpp reuse/block_users.cpp reuse/deferred_frees.cpp reuse/exports.cpp
  reuse/free_path.cpp reuse/recycler.cpp reuse/stale_imports.cpp reuse/unreachable_frees.cpp
  remedies/cache_search.cpp remedies/chunk_grower.cpp remedies/giver.cpp remedies/healer.cpp
  remedies/overflow.cpp remedies/page_mapper.cpp remedies/recutter.cpp remedies/room.cpp
  remedies/slow_path.cpp remedies/trimmer.cpp remedies/waits.cpp
  pool/allocation_path.cpp pool/checkpoints.cpp pool/inventory.cpp pool/mover.cpp
  pool/overflow_tally.cpp pool/page_handover.cpp pool/pool.cpp pool/sleeper.cpp
  pool/statistics.cpp pool/validator.cpp
  sharing/exporter.cpp sharing/importer.cpp sharing/listener.cpp sharing/protocol.cpp
  sharing/socket.cpp
  debug/annotator.cpp debug/contents.cpp debug/debugger.cpp debug/report.cpp
  record/encoder.cpp record/frames.cpp record/name_table.cpp record/observed_pool.cpp
  record/observers.cpp record/recorder.cpp record/warning.cpp
  jobs/asker.cpp jobs/calls.cpp jobs/endpoint.cpp jobs/job.cpp jobs/job_folder.cpp
  jobs/messages.cpp jobs/monitor.cpp jobs/other_jobs.cpp
  service/capture_router.cpp service/child_pools.cpp service/device_limit.cpp
  service/device_options.cpp service/driver_room.cpp service/dropped_graphs.cpp
  service/exit_tasks.cpp service/extents.cpp service/idle_timer.cpp
  service/job_pools.cpp service/on_chip_settings.cpp service/paged_blocks.cpp
  service/peer_access.cpp service/pointers.cpp service/pool_registry.cpp service/pool_table.cpp
  service/reclaimer.cpp service/served_device.cpp service/served_pool.cpp service/service.cpp
  service/shortage_survey.cpp service/shortfall.cpp service/stream_registry.cpp
  summary/callers.cpp summary/ledger.cpp summary/tally.cpp summary/tally_file.cpp
  abi/allocation.cpp abi/debug.cpp abi/devices.cpp abi/errors.cpp abi/events.cpp abi/frameworks.cpp
  abi/graphs.cpp abi/interposing.cpp abi/jobs.cpp abi/observing.cpp abi/overflow.cpp abi/pools.cpp
  abi/scopes.cpp abi/segments.cpp abi/sharing.cpp abi/sim.cpp abi/summary.cpp abi/targets.cpp
  abi/watch.cpp abi/work.cpp)
forebay_configure_target(forebay_allocator)
target_compile_definitions(forebay_allocator PRIVATE FOREBAY_VERSION="${PROJECT_VERSION}")
target_link_libraries(forebay_allocator PUBLIC
  forebay_backends forebay_policies forebay_stats
  absl::btree absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::inlined_vector
  absl::symbolize Threads::Threads)
forebay_mark_hot(forebay_allocator)

# NVTX is a header, in the CUDA toolkit or on its own. Only profilers' ranges and annotate=on need it.
find_package(CUDAToolkit QUIET)
find_path(FOREBAY_NVTX_INCLUDE_DIR nvtx3/nvToolsExtMem.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(FOREBAY_NVTX_INCLUDE_DIR)
  target_include_directories(forebay_allocator SYSTEM PRIVATE ${FOREBAY_NVTX_INCLUDE_DIR})
  target_compile_definitions(forebay_allocator PRIVATE FOREBAY_HAVE_NVTX)
endif()

add_subdirectory(cpu)

add_library(forebay SHARED)
add_library(Forebay::forebay ALIAS forebay)
target_link_libraries(forebay PRIVATE forebay_allocator forebay_cpu)
target_include_directories(forebay INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/abi/exports.map)
set_target_properties(forebay PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})
# nodelete: the service, its threads and its fork handlers outlive any dlclose.
target_link_options(forebay PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
if(NOT FOREBAY_SANITIZE)
  target_link_options(forebay PRIVATE LINKER:-z,defs)
endif()
